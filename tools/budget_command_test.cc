// `--size`, `--bits`, `--for gguf` and the default mix.

#include <regex>

#include "runtime/model/model_file.h"
#include "tools/command_testing.h"

namespace ingot::testing {
namespace {

class Budget : public Command {
 protected:
  Arguments quantize(const std::string& output, const Arguments& flags) const {
    return Arguments{"quantize", llama_, "-o", output, "--calib-size", "4"} + flags;
  }

  int64_t size_of(const std::string& name) { return std::ssize(contents(name)); }

  double kl_of(const std::string& name) {
    return json({"eval", name, "--reference", llama_, "--data", "data.txt"})["kl"];
  }

  std::string grid_of(const std::string& name, const std::string& layer) {
    return to_string(
        runtime::read_model_file(work_ / name).parameters.at(layer + ".weight").packed()->spec());
  }

  // The value that a refusal names as the least.
  std::string least_in(const Outcome& outcome) {
    EXPECT_EQ(outcome.status, 1);
    std::smatch found;
    EXPECT_TRUE(std::regex_search(outcome.errors, found, std::regex(R"(the least is --\w+ (\S+))")))
        << outcome.errors;
    return found[1];
  }
};

TEST_F(Budget, AFileFillsItsSizeAndALargerOneIsBetter) {
  double coarser = INFINITY;
  for (const int kilobytes : {60, 75, 95, 150}) {
    const Json report =
        json(quantize("out.ingot", {"--size", format("{}kB", kilobytes), "--data", "data.txt"}));
    EXPECT_EQ(report["bytes"], size_of("out.ingot"));
    EXPECT_EQ(report["scheme"], "mixed");
    EXPECT_LE(size_of("out.ingot"), 1000 * kilobytes);
    EXPECT_GT(size_of("out.ingot"), 920 * kilobytes);
    const double kl = kl_of("out.ingot");
    EXPECT_LT(kl, coarser / 2) << kilobytes;
    coarser = kl;
  }
}

TEST_F(Budget, BitsCountTheMatricesWithTheirScales) {
  json(quantize("out.ingot", {"--bits", "3.9"}));
  double bits = 0;
  double weights = 0;
  for (const auto& [name, weight] : runtime::read_model_file(work_ / "out.ingot").parameters) {
    if (weight.packed() == nullptr) continue;
    bits += 8 * static_cast<double>(weight.byte_size());
    weights += static_cast<double>(weight.rows() * weight.columns());
  }
  EXPECT_LE(bits / weights, 3.9);
  EXPECT_GT(bits / weights, 3.8);
}

TEST_F(Budget, ARefusalNamesTheLeastThatWorks) {
  for (const char* output : {"out.ingot", "out.gguf"}) {
    const std::string size = least_in(run(quantize(output, {"--size", "1kB"})));
    EXPECT_FALSE(fs::exists(work_ / output));
    EXPECT_EQ(run(quantize(output, {"--size", format("{}kB", std::stoi(size) - 2)})).status, 1);
    EXPECT_LE(json(quantize(output, {"--size", size}))["bytes"], 1000 * std::stoi(size));
    json(quantize(output, {"--bits", least_in(run(quantize(output, {"--bits", "1"})))}));
  }
}

TEST_F(Budget, TheRecipeGivesTheSameFileAndCanBeEdited) {
  json(quantize("first.ingot",
                {"--size", "70kB", "--save-recipe", "mix.txtpb", "--report", "page.html"}));
  EXPECT_THAT(contents("page.html"), HasSubstr("KL against size"));
  EXPECT_THAT(contents("page.html"), HasSubstr("Bits by layer"));
  const std::string recipe = contents("mix.txtpb");
  EXPECT_THAT(recipe, HasSubstr("\nmix { layers: \"model.layers.1.mlp.up_proj\" weights: \""));
  json(quantize("second.ingot", {"--recipe", "mix.txtpb"}));
  EXPECT_TRUE(contents("first.ingot") == contents("second.ingot"));

  write_file(work_ / "mix.txtpb", recipe + "rules { layers: '*.up_proj' weights: 'q8_0' }");
  expect_refusal(quantize("third.ingot", {"--recipe", "mix.txtpb"}), 1, "more than it allows");
  // Another size chooses anew, around the rule.
  json(quantize("third.ingot", {"--recipe", "mix.txtpb", "--size", "71kB"}));
  EXPECT_EQ(grid_of("third.ingot", "model.layers.0.mlp.up_proj"), "int8/32");
  EXPECT_LE(size_of("third.ingot"), 71000);
}

TEST_F(Budget, TheTokenizerIsTheSameWithoutItsTablesAndItsSpaces) {
  json(quantize("out.ingot", {"--size", "70kB"}));
  write_file(work_ / "text.txt", "The \"café\" \\ is  open\n");
  const Arguments text = {"--file", "text.txt"};
  EXPECT_EQ(json(Arguments{"tokenize", "out.ingot"} + text)["tokens"],
            json(Arguments{"tokenize", llama_} + text)["tokens"]);
  json({"convert", "out.ingot", "-o", "copy.ingot"});
  EXPECT_EQ(size_of("copy.ingot"), size_of("out.ingot"));
}

TEST_F(Budget, AMixForGgufExportsWithinTheSize) {
  json(quantize("out.ingot", {"--size", "85kB", "--for", "gguf"}));
  EXPECT_LE(json({"export", "out.ingot", "-o", "exported.gguf"})["bytes"], 85000);
  json(quantize("direct.gguf", {"--size", "70kB"}));
  EXPECT_LE(size_of("direct.gguf"), 70000);
  EXPECT_GT(size_of("direct.gguf"), 64000);

  json(quantize("own.ingot", {"--size", "70kB"}));
  expect_refusal({"export", "own.ingot", "-o", "own.gguf"}, 1, "--for gguf");
  expect_refusal(quantize("out.ingot", {"--scheme", "fp8", "--for", "gguf"}), 1,
                 "GGUF cannot hold");
}

TEST_F(Budget, TrainingKeepsToItAndResumesToTheSameBytes) {
  const Arguments flags = {"--size", "62kB", "--data", "data.txt"};
  json(qat_ + flags + Arguments{"--steps", "4", "--checkpoint", "run"});
  const std::string first = contents("out.ingot");
  EXPECT_LE(first.size(), 62000U);
  json(qat_ + flags + Arguments{"--checkpoint", "run", "--resume"});
  EXPECT_TRUE(contents("out.ingot") == first);
  expect_refusal(
      qat_ + Arguments{"--size", "70kB", "--data", "data.txt", "--checkpoint", "run", "--resume"},
      1, "cannot resume with --size");
  json({"qat", gpt2_, "-o", "lora.ingot", "--bits", "5", "--train", "lora", "--steps", "2",
        "--context", "16", "--eval-tokens", "64"});
  json({"qat", llama_, "-o", "more.ingot", "--start", "out.ingot", "--steps", "2", "--context",
        "16", "--eval-tokens", "64"});
  EXPECT_EQ(grid_of("more.ingot", "model.embed_tokens"),
            grid_of("out.ingot", "model.embed_tokens"));
}

TEST_F(Budget, TrainingSavesItsMixAndDrawsIt) {
  const Arguments command = qat_ + Arguments{"--steps", "2", "--data", "data.txt"};
  json(command +
       Arguments{"--size", "62kB", "--save-recipe", "mix.txtpb", "--report", "page.html"});
  EXPECT_THAT(contents("page.html"), HasSubstr("KL against size"));
  EXPECT_THAT(contents("page.html"), HasSubstr("Bits by layer"));
  const std::string first = contents("out.ingot");
  json(command + Arguments{"--recipe", "mix.txtpb"});
  EXPECT_TRUE(contents("out.ingot") == first);
  expect_refusal(command + Arguments{"--save-recipe", "data.txt"}, 1, "data.txt");
}

TEST_F(Budget, TrainingCountsItsFloatLayersInF32) {
  json(qat_ + Arguments{"--size", "160kB", "--steps", "1", "--loss", "ce"});
  EXPECT_LE(size_of("out.ingot"), 160000);
  EXPECT_GT(size_of("out.ingot"), 145000);
}

TEST_F(Budget, AnotherTargetChoosesAnew) {
  json(quantize("own.ingot", {"--size", "75kB", "--save-recipe", "mix.txtpb"}));
  json(quantize("out.gguf", {"--recipe", "mix.txtpb"}));
  json(quantize("out.ingot", {"--recipe", "mix.txtpb", "--for", "gguf"}));
  EXPECT_LE(json({"export", "out.ingot", "-o", "exported.gguf"})["bytes"], 75000);
}

TEST_F(Budget, TheDefaultIsABetterMixInThePresetsBytesWhichExports) {
  EXPECT_EQ(json(quantize("default.ingot", {}))["scheme"], "mixed");
  EXPECT_EQ(json(quantize("preset.ingot", {"--scheme", "w4a8"}))["scheme"], "w4a8");
  EXPECT_LT(kl_of("default.ingot"), kl_of("preset.ingot"));
  const auto matrix_bytes = [&](const std::string& name) {
    int64_t bytes = 0;
    for (const auto& [part, weight] : runtime::read_model_file(work_ / name).parameters)
      bytes += weight.byte_size();
    return bytes;
  };
  EXPECT_LE(matrix_bytes("default.ingot"), matrix_bytes("preset.ingot"));
  for (const char* output : {"default.gguf", "default/"})
    json({"export", "default.ingot", "-o", output});
  EXPECT_EQ(kl_of("default.gguf"), kl_of("default.ingot"));
}

TEST_F(Budget, AnyChoiceOfGridsOrAnotherMethodTurnsTheDefaultMixOff) {
  write_file(work_ / "plain.txtpb", "method: 'gptq'");
  for (const Arguments& flags : std::vector<Arguments>{
           {"--method", "rtn"}, {"--group-size", "32"}, {"--recipe", "plain.txtpb"}}) {
    EXPECT_EQ(json(quantize("out.ingot", flags))["scheme"], "w4a8") << flags.front();
  }
}

TEST_F(Budget, FlagsOverrideTheRecipeOfTheDefaultMix) {
  json(quantize("out.gguf", {"--save-recipe", "mix.txtpb"}));
  const Arguments recipe = {"--recipe", "mix.txtpb"};
  EXPECT_EQ(json(quantize("out.ingot", recipe))["scheme"], "mixed");
  for (const char* scheme : {"w4a8", "int8wo"})
    EXPECT_EQ(json(quantize("out.ingot", recipe + Arguments{"--scheme", scheme}))["scheme"],
              scheme);
  EXPECT_LE(json(quantize("out.ingot", recipe + Arguments{"--size", "60kB"}))["bytes"], 60000);
}

TEST_F(Budget, TrainingResumesTheDefaultMixOfAnUntiedModel) {
  const Arguments command = {"qat",
                             fs::absolute("testdata/tiny_qwen3"),
                             "-o",
                             "out.ingot",
                             "--steps",
                             "2",
                             "--context",
                             "16",
                             "--eval-tokens",
                             "64",
                             "--calib-size",
                             "2",
                             "--kv-cache",
                             "int8",
                             "--checkpoint",
                             "run"};
  EXPECT_EQ(json(command)["scheme"], "mixed");
  EXPECT_EQ(grid_of("out.ingot", "model.embed_tokens"), "int8/32");
  const std::string first = contents("out.ingot");
  json(command + Arguments{"--resume"});
  EXPECT_TRUE(contents("out.ingot") == first);
}

TEST_F(Budget, BadBudgetsAreRefused) {
  for (const char* size : {"", "MB", "-3MB", "70 furlongs", "nan", "1e30GB", "7,5MB"})
    expect_refusal(quantize("out.ingot", {"--size", size}), 2, "such as 70MB");
  expect_refusal(quantize("out.ingot", {"--size", "70kB", "--bits", "4"}), 2, "excludes");
  expect_refusal(quantize("out.ingot", {"--size", "70kB", "--scheme", "int8wo"}), 1,
                 "take no scheme");
  write_file(work_ / "all.txtpb", "size: 90000 rules { layers: '*' weights: 'int4/32' }");
  expect_refusal(quantize("out.ingot", {"--recipe", "all.txtpb"}), 1, "fix every matrix");
  write_file(work_ / "head.txtpb", "size: 90000 rules { layers: 'lm_head' weights: 'iq4_nl' }");
  expect_refusal(quantize("out.ingot", {"--recipe", "head.txtpb"}), 1, "of both or of neither");
}

}  // namespace
}  // namespace ingot::testing
