// What belongs to another model, is damaged, cannot run or cannot fit is refused, and the cause is
// named.

#include <sys/resource.h>

#include <bit>
#include <cmath>

#include "tools/command_testing.h"
#include "tools/model_testing.h"

namespace ingot::testing {
namespace {

const std::string kValues = "model.layers.1.self_attn.v_proj";

class WrongResults : public Command {
 protected:
  static Arguments training(const std::string& model) {
    return {"qat", model,           "-o", "o.ingot", "--data", "data.txt", "--context",
            "16",  "--eval-tokens", "0",  "--steps", "2"};
  }
  static Arguments rounding(const std::string& model, const std::string& output = "o.ingot") {
    return {"quantize", model, "-o", output, "--method", "rtn"};
  }

  // Each differs from the model "m" where a sample, or a hash of the weights alone, would not look.
  std::vector<std::string> near_twins() {
    write_changed_llama(work_ / "m");
    write_changed_llama(work_ / "theta", {}, {{"rope_parameters", {{"rope_theta", 100}}}});
    write_changed_llama(work_ / "row", [](TensorMap& tensors) {
      tensors.at("model.embed_tokens.weight").row(200)[3] += 0.001f;
    });
    return {"theta", "row"};
  }

  fs::path released_ = fs::absolute("testdata/released/v1");
};

TEST_F(WrongResults, CheckpointsStartsAndStatisticsKnowTheirModel) {
  const std::vector<std::string> twins = near_twins();
  json(training("m") + Arguments{"--checkpoint", "ck"});
  json(rounding("m", "start.ingot") +
       Arguments{"--scheme", "int8", "--data", "data.txt", "--save-stats", "stats"});
  const auto uses = [](const std::string& model) {
    return std::vector{training(model) + Arguments{"--checkpoint", "ck", "--resume"},
                       training(model) + Arguments{"--start", "start.ingot"},
                       rounding(model) + Arguments{"--scheme", "int8", "--stats", "stats"}};
  };
  for (const std::string& twin : twins) {
    for (const Arguments& use : uses(twin)) expect_refusal(use, 1, "another model");
  }
  json({"convert", "m", "-o", "float.ingot"});
  for (const Arguments& use : uses("float.ingot")) json(use);
}

TEST_F(WrongResults, SoDoThoseOfFormatVersion1) {
  near_twins();
  write_changed_llama(work_ / "other",
                      [](TensorMap& tensors) { multiply(tensors.at(kValues + ".weight"), -1); });
  const Arguments start = {"--start", released_ / "w4a8.ingot"};
  json(training(llama_) + start);
  expect_refusal(training("other") + start, 1, "another model");
  // Such a file may have been trained far from its base.
  write_changed_llama(work_ / "far", [](TensorMap& tensors) {
    for (auto& [name, tensor] : tensors) {
      for (int64_t i = 0; i < tensor.size(); i += 4) tensor.data()[i] = 0;
    }
  });
  json(training("far") + start);

  fs::create_directory(work_ / "ck");
  write_file(work_ / "ck/checkpoint.safetensors",
             read_file(released_ / "checkpoint_all/checkpoint.safetensors"));
  fs::create_directory(work_ / "bf16");
  for (const fs::path& file : fs::directory_iterator(llama_))
    write_file(work_ / "bf16" / file.filename(), read_file(file));
  write_file(work_ / "bf16/config.json", contents("theta/config.json"));
  expect_refusal({"qat", "bf16", "-o", "o.ingot", "--data", released_ / "text.txt", "--checkpoint",
                  "ck", "--resume"},
                 1, "another model");
}

TEST_F(WrongResults, VerbsThatReadEveryByteVerifyIt) {
  json({"convert", llama_, "-o", "float.ingot"});
  std::string bytes = contents("float.ingot");
  bytes[bytes.size() / 2] ^= 1;
  write_file(work_ / "m.ingot", bytes);
  for (const Arguments& verb : {Arguments{"convert", "m.ingot", "-o", "o.ingot"},
                                {"export", "m.ingot", "-o", "o.gguf"},
                                {"export", "m.ingot", "-o", "o"},
                                {"eval", "m.ingot", "--data", "data.txt"},
                                rounding("m.ingot"),
                                training("m.ingot")})
    expect_refusal(verb, 1, "its checksum differs");
}

TEST_F(WrongResults, ANanIsNamedByEveryVerb) {
  write_changed_llama(work_ / "m",
                      [](TensorMap& tensors) { tensors.at(kValues + ".weight").row(5)[7] = NAN; });
  for (const Arguments& verb : {Arguments{"convert", "m", "-o", "o.ingot"},
                                {"export", "m", "-o", "o.gguf"},
                                {"export", "m", "-o", "o"},
                                {"eval", "m", "--data", "data.txt", "--json"},
                                {"generate", "m", "--prompt", "Bar"},
                                {"quantize", "m", "-o", "o.ingot"},
                                training("m")})
    expect_refusal(verb, 1, kValues + ".weight holds a NaN");
}

TEST_F(WrongResults, AWeightThatItsGridCannotHoldIsNamed) {
  write_changed_llama(work_ / "m",
                      [](TensorMap& tensors) { tensors.at(kValues + ".weight").row(5)[7] = 1e7f; });
  for (const char* method : {"rtn", "mse", "gptq"})
    expect_refusal({"quantize", "m", "-o", "o.ingot", "--data", "data.txt", "--kv-cache", "f32",
                    "--method", method},
                   1, kValues + ": row 5");
}

TEST_F(WrongResults, ValuesBeyondTheF16CacheAreRefusedAndRunInF32) {
  write_changed_llama(work_ / "m", [](TensorMap& tensors) {
    multiply(tensors.at(kValues + ".weight"), 0x1p16f);
    multiply(tensors.at("model.layers.1.self_attn.o_proj.weight"), 0x1p-16f);
  });
  for (const Arguments& verb : {rounding("m"), {"quantize", "m", "-o", "o.ingot"}, training("m")}) {
    expect_refusal(verb, 1, kValues + ": its outputs can reach");
    expect_refusal(verb, 1, "f16 KV cache");
  }
  EXPECT_FALSE(fs::exists(work_ / "o.ingot"));
  json(training("m") + Arguments{"--kv-cache", "f32", "--scheme", "int4", "--quantize-after", "1"});
  EXPECT_LT(json({"eval", "o.ingot", "--reference", "m", "--data", "data.txt"})["kl"], 0.2);
  expect_refusal({"export", "m", "-o", "o.gguf"}, 1, "llama.cpp's f16 KV cache");
}

TEST_F(WrongResults, APerplexityBeyondAllNumbersIsAFailure) {
  write_changed_llama(work_ / "m",
                      [](TensorMap& tensors) { multiply(tensors.at("model.norm.weight"), 1e5f); });
  expect_refusal({"eval", "m", "--data", "data.txt", "--json"}, 1, "too large for a number");
}

// With the transform folded into its down projections, a model must compute what it did without it.
TEST_F(WrongResults, SpinQuantRunsWithItsHadamardTransform) {
  for (const bool spins : {false, true}) {
    const auto change = [=](TensorMap& tensors) {
      for (auto& [name, tensor] : tensors) {
        if (name.find(".mlp.") == std::string::npos) continue;
        const Tensor whole = std::exchange(tensor, Tensor::zeros(DType::kF32, {64, 64}));
        const bool turns = spins && name.find("down_proj") != std::string::npos;
        for (unsigned i = 0; i < 64 * 64 * 64; ++i) {
          const unsigned row = i / 4096;
          const unsigned to = i / 64 % 64;
          const unsigned from = i % 64;
          const float hadamard = std::popcount(to & from) % 2 == 0 ? 0.125f : -0.125f;
          tensor.row(row)[to] +=
              whole.row(row)[from] * (turns ? hadamard : static_cast<float>(to == from));
        }
      }
    };
    write_changed_llama(work_ / (spins ? "spun" : "plain"), change, {{"intermediate_size", 64}});
  }
  fs::remove(work_ / "spun/config.json");
  const auto describe = [&](const Json& quantization, int mlp_width = 64) {
    write_file(work_ / "spun/params.json", Json({{"dim", 64},
                                                 {"n_layers", 2},
                                                 {"n_heads", 4},
                                                 {"n_kv_heads", 2},
                                                 {"hidden_dim", mlp_width},
                                                 {"rope_theta", 50000},
                                                 {"quantization_args", quantization}})
                                               .dump());
  };
  const auto kl_with = [&](const Arguments& flags) {
    json(Arguments{"convert", "spun", "-o", "o.ingot"} + flags);
    return json({"eval", "o.ingot", "--reference", "plain", "--data", "data.txt"})["kl"]
        .get<double>();
  };
  describe({{"group_size", 32}});
  expect_refusal({"convert", "spun", "-o", "o.ingot"}, 1, "--spinquant yes or --spinquant no");
  EXPECT_GT(kl_with({"--spinquant", "no"}), 0.01);
  EXPECT_LT(kl_with({"--spinquant", "yes"}), 1e-6);
  describe({{"group_size", 32}, {"spinquant", true}});
  EXPECT_LT(kl_with({}), 1e-6);
  expect_refusal({"export", "o.ingot", "-o", "o.gguf"}, 1, "Hadamard");
  expect_refusal(training("spun"), 1, "Hadamard");
  describe({{"spinquant", true}}, 96);
  expect_refusal({"convert", "spun", "-o", "o.ingot"}, 1, "a power of two, not 96");
}

TEST_F(WrongResults, AnOutputNamedGgufIsGguf) {
  json(rounding(llama_));
  json({"export", "o.ingot", "-o", "exported.gguf"});
  EXPECT_THAT(contents("exported.gguf"), ::testing::StartsWith("GGUF"));
  json(rounding(llama_, "q.gguf"));
  json({"convert", "o.ingot", "-o", "c.GGUF"});
  for (const char* name : {"q.gguf", "c.GGUF"})
    EXPECT_TRUE(contents(name) == contents("exported.gguf")) << name;

  const Arguments to_gguf = {"qat", llama_,      "-o", "t.gguf",        "--steps",
                             "2",   "--context", "16", "--eval-tokens", "64"};
  json(to_gguf + Arguments{"--checkpoint", "ck"});
  json({"export", "ck", "-o", "exported.gguf"});
  EXPECT_TRUE(contents("t.gguf") == contents("exported.gguf"));

  expect_refusal(to_gguf + Arguments{"--scheme", "8da4w"}, 1, "GGUF cannot hold");
  const Outcome refused = run({"quantize", llama_, "-o", "q.gguf", "--scheme", "fp8"});
  EXPECT_THAT(refused.errors, AllOf(HasSubstr("GGUF cannot hold"), Not(HasSubstr("Calibrating"))));
  expect_refusal({"export", "o.ingot", "-o", "copy.ingot"}, 1, "give --format");
  EXPECT_EQ(json({"export", "o.ingot", "-o", "tiny-0.1B"})["format"], "compressed-tensors");
}

TEST_F(WrongResults, Nvfp4SharesItsTensorScalesAndAnOlderFileIsRefusedForVllm) {
  for (const char* method : {"rtn", "mse", "gptq"}) {
    json({"quantize", llama_, "-o", "o.ingot", "--scheme", "fp4", "--data", "data.txt", "--method",
          method});
    json({"export", "o.ingot", "-o", "folder"});
    const TensorMap tensors = read_safetensors(work_ / "folder/model.safetensors").tensors;
    const auto scale = [&](const char* layer) {
      return tensors.at(format("model.layers.1.{}_proj.weight_global_scale", layer)).data()[0];
    };
    EXPECT_EQ(scale("self_attn.q"), scale("self_attn.k"));
    EXPECT_EQ(scale("self_attn.q"), scale("self_attn.v"));
    EXPECT_EQ(scale("mlp.gate"), scale("mlp.up"));
    EXPECT_NE(scale("self_attn.q"), scale("mlp.up"));
  }
  const Arguments older = {"export", released_ / "fp4.ingot", "-o", "older"};
  expect_refusal(older, 1, "vLLM keeps one nvfp4 tensor scale");
  json(older + Arguments{"--target", "transformers"});
}

TEST_F(WrongResults, WhatVllmCannotLoadNeedsAnotherTarget) {
  write_file(work_ / "r.txtpb", R"(preset: "w4a8" rules { layers: "*v_proj" weights: "int8/64" })");
  for (const auto& [flags, cause] :
       {std::pair(Arguments{"--scheme", "fp8_blockwise_real_quant"}, "not whole blocks of 128"),
        {{"--recipe", "r.txtpb"}, "under one scheme"},
        {{"--scheme", "mxfp4"}, "Blackwell"}}) {
    json(rounding(llama_) + flags);
    expect_refusal({"export", "o.ingot", "-o", "folder"}, 1, cause);
    json({"export", "o.ingot", "-o", "folder", "--target", "transformers"});
  }
}

TEST_F(WrongResults, AJobThatCannotFitIsRefusedWithWhatWould) {
  const Arguments large = {"qat",  llama_,    "-o", "o.ingot", "--batch",
                           "4096", "--steps", "1",  "--data",  "data.txt"};
  expect_refusal(large + Arguments{"--memory-budget", "200"}, 1,
                 "the budget is 200 MiB; with --batch 1 --accumulate 4096");
  const Arguments windows = {"quantize", llama_, "-o", "o.ingot", "--calib-size", "1000000"};
  expect_refusal(windows + Arguments{"--memory-budget", "200"}, 1, "would fit");
#ifndef __SANITIZE_ADDRESS__  // It reserves terabytes.
  in_child_ = [] {
    const rlimit limit = {1 << 30, 1 << 30};
    setrlimit(RLIMIT_AS, &limit);
  };
  for (const Arguments& job : {large, windows})
    expect_refusal(job + Arguments{"--threads", "1"}, 1, "ulimit -v allows 1024 MiB");
  json(training(llama_) + Arguments{"--threads", "1"});
#endif
}

TEST_F(WrongResults, QuantizeTriesTheDiskBeforeItCalibrates) {
  file_size_limit_ = 50'000;
  const Outcome outcome = run({"quantize", llama_, "-o", "o.ingot"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.errors,
              AllOf(HasSubstr("with a limit of 50000"), Not(HasSubstr("Calibrating"))));
}

}  // namespace
}  // namespace ingot::testing
