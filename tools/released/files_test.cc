// What earlier releases stored still opens, and gives what it gave then.

#include <xxhash.h>

#include "core/io/safetensors.h"
#include "core/tensor_testing.h"
#include "tools/command_testing.h"
#include "tools/toolkit/toolkit.h"

namespace ingot::testing {
namespace {

class ReleasedFiles : public Command, public ::testing::WithParamInterface<const char*> {
 protected:
  std::string file(const std::string& name) const { return folder_ / name; }

  Json on_reference(const Arguments& arguments) {
    return json(arguments + Arguments{"--isa", "reference"});
  }

  // The tolerance allows for another C library's exp().
  void expect_scores_as(const std::string& model, const std::string& name) {
    const double recorded = perplexities_.at(name);
    const Json score = on_reference({"eval", model, "--data", file("text.txt"), "--context", "64"});
    EXPECT_NEAR(score.at("perplexity").get<double>(), recorded, 1e-4 * recorded) << name;
  }

  const fs::path folder_ = fs::absolute("testdata/released") / GetParam();
  const Json perplexities_ = parse_json_object(read_file(file("perplexities.json")));
  const std::shared_ptr<Backend> backend_ = cpu::make_backend({.isa = cpu::Isa::kReference});
};

INSTANTIATE_TEST_SUITE_P(Versions, ReleasedFiles, ::testing::Values("v1"));

TEST_P(ReleasedFiles, ModelsAndCheckpointsScoreAsTheyDid) {
  ASSERT_GE(perplexities_.size(), 20U);
  for (const auto& [name, perplexity] : perplexities_.items()) {
    expect_scores_as(file(name), name);
    EXPECT_EQ(run({"inspect", file(name), "--verify"}).status, 0) << name;
  }
}

TEST_P(ReleasedFiles, CheckpointsConvertAndResume) {
  for (const std::string name : {"checkpoint_all", "checkpoint_lora"}) {
    json({"convert", file(name), "-o", "out.ingot"});
    expect_scores_as("out.ingot", name);

    fs::create_directory(work_ / name);
    write_file(work_ / name / "checkpoint.safetensors",
               read_file(folder_ / name / "checkpoint.safetensors"));
    const Json resumed = json({"qat", file("float.ingot"), "-o", "out.ingot", "--data",
                               file("text.txt"), "--checkpoint", name, "--resume", "--steps", "3"});
    EXPECT_EQ(resumed.at("steps"), 3) << name;
  }
}

TEST_P(ReleasedFiles, RecipesMakeTheModelsThatTheyMade) {
  for (const std::string recipe : {"recipe.txtpb", "recipe.json"}) {
    on_reference({"quantize", file("float.ingot"), "-o", "out.ingot", "--recipe", file(recipe),
                  "--data", file("text.txt")});
    expect_scores_as("out.ingot", recipe + ".ingot");
  }
}

// Its method is `gptq`, whose choice of codes may improve. Both are scored on unseen text.
TEST_P(ReleasedFiles, ACalibratingRecipeMakesTheSameGridsAndNoWorseAModel) {
  const std::string released = file("recipe.nf4.txtpb.ingot");
  on_reference({"quantize", file("float.ingot"), "-o", "out.ingot", "--recipe",
                file("recipe.nf4.txtpb"), "--data", file("text.txt")});
  EXPECT_EQ(json({"inspect", "out.ingot"}).at("layers"), json({"inspect", released}).at("layers"));
  std::string unseen;
  for (int i = 0; i < 2000; ++i) unseen += static_cast<char>('a' + (i * i + i / 7) % 26);
  write_file(work_ / "unseen.txt", unseen);
  const auto kl_of = [&](const std::string& model) {
    return json({"eval", model, "--reference", file("float.ingot"), "--data", "unseen.txt"})
        .at("kl")
        .get<double>();
  };
  EXPECT_LE(kl_of("out.ingot"), kl_of(released));
}

TEST_P(ReleasedFiles, StatisticsStandInForTheirText) {
  const Arguments quantize = {"quantize", file("float.ingot"), "--scheme", "int8", "-o"};
  on_reference(quantize + Arguments{"saved.ingot", "--stats", file("statistics")});
  on_reference(quantize + Arguments{"fresh.ingot", "--data", file("text.txt")});
  const Json score =
      json({"eval", "saved.ingot", "--reference", "fresh.ingot", "--data", file("text.txt")});
  EXPECT_LT(score.at("kl").get<double>(), 1e-6);
}

TEST_P(ReleasedFiles, AConversationGoesOn) {
  const auto model = runtime::Model::open(file("w4a8.ingot"));
  runtime::Session restored(model, {.backend = backend_});
  const std::string saved = read_file(file("conversation"));
  restored.restore(std::as_bytes(std::span(saved)));
  ASSERT_EQ(restored.length(), 40);

  runtime::Session fresh(model, {.backend = backend_});
  fresh.feed(restored.tokens());
  const std::vector<int32_t> next = {7};
  EXPECT_THAT(restored.feed(next),
              ::testing::Pointwise(::testing::FloatNear(1e-3f), fresh.feed(next)));
}

TEST_P(ReleasedFiles, AConversationIsNotForTheSameWeightsWithOtherActivations) {
  runtime::ModelData other = runtime::Model::open(file("w4a8.ingot")).data();
  other.activations.clear();
  runtime::Session session{runtime::Model(other)};
  const std::string saved = read_file(file("conversation"));
  EXPECT_THAT([&] { session.restore(std::as_bytes(std::span(saved))); },
              FailsWith(ErrorCode::kInvalidArgument, "another model"));
}

TEST_P(ReleasedFiles, ANetworkComputes) {
  const Tensor ones = Tensor::from<float>(std::vector<float>(32, 1), {1, 32});
  const Tensor sums = runtime::Network::open(file("network")).linear(*backend_, "layer", ones);
  // The largest of torchao's int4 codes stands for 7 / 7.5 of the largest weight.
  constexpr float kSum = 32 * 7 / 7.5f;
  EXPECT_THAT(sums.values(),
              ::testing::Pointwise(::testing::FloatNear(1e-3f), {kSum, 2 * kSum, 3 * kSum}));
}

TEST_P(ReleasedFiles, ANewerVersionIsRefusedAsSuch) {
  fs::create_directory(work_ / "run");
  for (const auto& [stored, copy] :
       {std::pair("w4a8.ingot", "m.ingot"),
        {"checkpoint_lora/checkpoint.safetensors", "run/checkpoint.safetensors"}}) {
    Safetensors newer = read_safetensors(file(stored));
    const std::string manifest = R"({"version": 1000, "holds": "what no reader knows yet"})";
    newer.metadata = {
        {"ingot.manifest", manifest},
        {"ingot.manifest_xxh3", format("{:016x}", XXH3_64bits(manifest.data(), manifest.size()))}};
    write_safetensors(work_ / copy, newer);
  }
  for (const char* model : {"m.ingot", "run"}) {
    expect_refusal({"inspect", model}, 1, "format version 1000");
    expect_refusal({"inspect", model}, 1, "use a newer Ingot");
  }
}

using ReleasedVersion2 = Command;

// Both files hold rules of sampling and a taught template, and the checkpoint a new token's row.
TEST_F(ReleasedVersion2, AFineTuneAnswersAsItDidAndGoesOn) {
  const fs::path released = fs::absolute("testdata/released");
  fs::create_directory(work_ / "run");
  write_file(work_ / "run/checkpoint.safetensors",
             read_file(released / "v2/checkpoint_chats/checkpoint.safetensors"));
  for (const std::string model : {released / "v2/chats.ingot", work_ / "run"}) {
    const Json reply = json({"generate", model, "--chat", "--prompt", "tin 1", "--max-tokens", "6",
                             "--isa", "reference"});
    EXPECT_EQ(reply.at("tokens"), Json({268, 32, 268, 253, 32, 85})) << model;
  }
  EXPECT_EQ(json({"qat", released / "v1/float.ingot", "-o", "out.ingot", "--data",
                  released / "v2/chats.jsonl", "--checkpoint", "run", "--resume", "--steps", "3"})
                .at("steps"),
            3);
}

}  // namespace
}  // namespace ingot::testing
