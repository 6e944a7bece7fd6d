#include "runtime/model/hugging_face.h"
#include "core/io/file.h"
#include "core/io/json.h"
#include "core/io/safetensors.h"
#include "core/tensor_testing.h"
#include "core/testing.h"

namespace ingot::runtime {
namespace {

using namespace ingot::testing;

namespace fs = std::filesystem;

// A copy of a tiny model, with a JSON merge patch applied to its configuration.
fs::path patched(const std::string& model, const char* patch = "{}") {
  fs::path folder = scratch_folder();
  for (const auto& entry : fs::directory_iterator("testdata/" + model)) {
    write_file(folder / entry.path().filename(), read_file(entry));
  }
  Json config = parse_json_object(read_file(folder / "config.json"));
  config.merge_patch(Json::parse(patch));
  write_file(folder / "config.json", config.dump());
  return folder;
}

auto Refuses(const std::string& text) {
  return ::testing::ThrowsMessage<Error>(::testing::HasSubstr(text));
}

TEST(HuggingFace, ReadsOldAndNewConfigurations) {
  const ModelSpec spec = read_hugging_face_folder("testdata/tiny_llama").info.spec;
  EXPECT_EQ(spec.rope_theta, 50000);
  const fs::path old = patched("tiny_llama", R"({"rope_parameters": null, "rope_theta": 50000,
      "quantization_config": {"quant_method": "bitsandbytes"}, "head_dim": null, "mlp_bias": null,
      "dtype": null, "torch_dtype": "bfloat16"})");
  EXPECT_EQ(read_hugging_face_folder(old).info.spec, spec);
}

ModelSpec patched_spec(const std::string& model, const char* patch) {
  return read_hugging_face_folder(patched(model, patch)).info.spec;
}

TEST(HuggingFace, ReadsTheOldSpellingOfRopeScaling) {
  EXPECT_EQ(patched_spec("tiny_llama3", R"({"rope_parameters": null, "rope_theta": 500,
      "rope_scaling": {"rope_type": "llama3", "factor": 4, "low_freq_factor": 1,
                       "high_freq_factor": 4, "original_max_position_embeddings": 32}})"),
            patched_spec("tiny_llama3", "{}"));
  EXPECT_EQ(patched_spec("tiny_qwen3", R"({"rope_parameters": null, "rope_theta": 500,
      "rope_scaling": {"type": "yarn", "factor": 4, "original_max_position_embeddings": 32}})"),
            patched_spec("tiny_qwen3", "{}"));
}

TEST(HuggingFace, AnAbsentKeyIsNotANullOne) {
  const auto spec = [](const char* text) { return spec_of_config(Json::parse(text)); };
  const ModelSpec absent = spec(R"({"model_type": "mistral"})");
  EXPECT_EQ(absent.kv_heads, 8);
  EXPECT_EQ(absent.attention(31).window, 4096);
  const ModelSpec null =
      spec(R"({"model_type": "mistral", "num_key_value_heads": null, "sliding_window": null})");
  EXPECT_EQ(null.kv_heads, 32);
  EXPECT_EQ(null.attention(31).window, 0);
  EXPECT_EQ(spec(R"({"model_type": "qwen3", "hidden_size": 1024})").head_size, 128);
  EXPECT_THAT(spec(R"({"model_type": "qwen2", "sliding_window": 9})").windows,
              ::testing::IsEmpty());
  EXPECT_THAT(spec(R"({"model_type": "qwen2", "sliding_window": 9, "use_sliding_window": true,
                       "num_hidden_layers": 3, "max_window_layers": 1})")
                  .windows,
              ::testing::ElementsAre(0, 9, 9));
}

TEST(HuggingFace, RefusesByNameWhatItCannotRun) {
  for (const auto& [patch, message] : std::vector<std::pair<const char*, std::string>>{
           {R"({"model_type": "mamba"})", "config.json: unknown model_type 'mamba'"},
           {R"({"model_type": null})", "names no model_type"},
           {R"({"hidden_act": "relu"})", "hidden_act 'relu'"},
           {R"({"rope_parameters": {"rope_type": "longrope"}})", "rope_type 'longrope'"},
           {R"({"rope_scaling": {"type": "dynamic", "factor": 2}})", "type 'dynamic'"},
           {R"({"quantization_config": {}, "num_hidden_layers": 3})", "quantization_config"},
           {R"({"hidden_size": "64"})", "hidden_size: expected a whole number"},
           {R"({"num_attention_heads": 0})", "number of heads"},
           {R"({"num_key_value_heads": 3})", "4 heads cannot share 3"},
           {R"({"num_hidden_layers": 3})", "model.layers.2.input_layernorm.weight is missing"},
           {R"({"num_hidden_layers": 1})", "unexpected tensor model.layers.1."},
           {R"({"intermediate_size": 128})", "[96, 64], but the configuration calls for [128, 64]"},
           {R"({"tie_word_embeddings": false})", "lm_head.weight is missing"}}) {
    EXPECT_THAT([&] { read_hugging_face_folder(patched("tiny_llama", patch)); }, Refuses(message));
  }
}

TEST(HuggingFace, NamesAMissingOrStrayShard) {
  const fs::path folder = patched("tiny_llama");
  fs::remove(folder / "model-00002-of-00002.safetensors");
  EXPECT_THAT([&] { read_hugging_face_folder(folder); },
              Refuses("00002.safetensors: No such file"));
  write_file(folder / "model.safetensors.index.json", R"({"weight_map": {"x": "../other"}})");
  EXPECT_THAT([&] { read_hugging_face_folder(folder); }, Refuses("outside the folder"));
}

TEST(HuggingFace, DoesNotWrapATokenId) {
  for (const char* key : {"bos_token_id", "eos_token_id"}) {
    const fs::path folder = patched("tiny_llama", Json{{key, 4294967298}}.dump().c_str());
    EXPECT_THAT([&] { read_hugging_face_folder(folder); },
                Refuses(format("{}: 4294967298 is out of range", key)));
  }
}

TEST(HuggingFace, GenerationConfigTakesPrecedence) {
  const fs::path folder = patched("tiny_llama", R"({"eos_token_id": 9})");
  write_file(folder / "generation_config.json",
             R"({"eos_token_id": [4, 5], "do_sample": true, "temperature": 0.5})");
  const GenerationDefaults defaults = read_hugging_face_folder(folder).info.generation;
  EXPECT_THAT(defaults.stop_tokens, ::testing::ElementsAre(4, 5));
  EXPECT_EQ(defaults.sampling.temperature, 0.5);
  fs::remove(folder / "generation_config.json");
  EXPECT_THAT(read_hugging_face_folder(folder).info.generation.stop_tokens,
              ::testing::ElementsAre(9));
}

TEST(HuggingFace, AFamilyHasTheStartAndStopTokensThatNoFileNames) {
  const fs::path folder = patched("tiny_llama", R"({"bos_token_id": null, "eos_token_id": null})");
  const auto read = [&] { return read_hugging_face_folder(folder).info.generation; };
  write_file(folder / "generation_config.json", "{}");
  EXPECT_THAT(read().stop_tokens, ::testing::IsEmpty());
  fs::remove(folder / "generation_config.json");
  EXPECT_THAT(read().stop_tokens, ::testing::ElementsAre(2));
  EXPECT_EQ(read().start_token, 1);
}

TEST(HuggingFace, GenerationConfigReplacesEverySettingOfTheConfig) {
  const fs::path folder = patched("tiny_llama", R"({"do_sample": true, "suppress_tokens": [3]})");
  const auto read = [&] { return read_hugging_face_folder(folder).info.generation; };
  EXPECT_EQ(read().sampling.temperature, 0);
  EXPECT_EQ(read().rules_json, "");
  fs::remove(folder / "generation_config.json");
  EXPECT_EQ(read().sampling.top_k, 50);
  EXPECT_EQ(read().rules_json, R"({"suppress_tokens":[3]})");
}

TEST(HuggingFace, NeverIgnoresAnAdapter) {
  const fs::path folder = patched("tiny_llama");
  write_file(folder / "adapter_config.json", "{}");
  EXPECT_THAT([&] { read_hugging_face_folder(folder); }, Refuses("PEFT adapter"));
}

TEST(HuggingFace, TakesGpt2WithBareNamesMasksAndAStoredHead) {
  const fs::path folder = patched("tiny_gpt2");
  TensorMap tensors = {{"h.0.attn.bias", Tensor::zeros(DType::kBool, {1, 1, 64, 64})}};
  for (const auto& [name, tensor] : read_safetensors(folder / "model.safetensors").tensors) {
    tensors[name.substr(std::string("transformer.").size())] = tensor;
  }
  for (const bool same : {true, false}) {
    tensors["lm_head.weight"] = same ? tensors.at("wte.weight") : random_tensor({300, 72}, 1);
    write_safetensors(folder / "model.safetensors", {tensors});
    const ModelData model = read_hugging_face_folder(folder);
    EXPECT_EQ(model.info.spec.tied_head, same);
    EXPECT_EQ(model.parameters.contains("lm_head.weight"), !same);
  }
}

}  // namespace
}  // namespace ingot::runtime
