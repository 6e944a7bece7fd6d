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
  EXPECT_EQ(spec.main_rope().value().theta, 50000);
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

const AttentionSpec& last_attention(const ModelSpec& spec) {
  return *spec.mixers<AttentionSpec>().back();
}

std::vector<int64_t> windows_of(const ModelSpec& spec) {
  std::vector<int64_t> windows;
  for (const auto* attention : spec.mixers<AttentionSpec>()) windows.push_back(attention->window);
  return windows;
}

TEST(HuggingFace, TellsTheExactGeluFromItsApproximation) {
  const auto activation = [](const char* patch) {
    return patched_spec("tiny_llama", patch).mixers<MlpSpec>().front()->activation;
  };
  EXPECT_EQ(activation(R"({"hidden_act": "gelu"})"), Activation::kGelu);
  EXPECT_EQ(activation(R"({"hidden_act": "gelu_new"})"), Activation::kGeluTanh);
}

TEST(HuggingFace, SmolLm3SaysWhichBlocksRotate) {
  const auto rotating = [](const char* keys) {
    Json config = {{"model_type", "smollm3"}, {"num_hidden_layers", 4}};
    config.update(Json::parse(keys));
    const ModelSpec spec = spec_of_config(config);
    std::string marks;
    for (const auto* attention : spec.mixers<AttentionSpec>())
      marks += attention->rope ? 'R' : attention->window > 0 ? 'W' : '-';
    return marks;
  };
  EXPECT_EQ(rotating("{}"), "RRR-");
  EXPECT_EQ(rotating(R"({"no_rope_layer_interval": 2, "sliding_window": 8})"), "R-R-");
  EXPECT_EQ(
      rotating(
          R"({"no_rope_layers": [0, 1, 1, 1], "use_sliding_window": true, "sliding_window": 8})"),
      "WRRR");
  EXPECT_THAT([&] { rotating(R"({"no_rope_layers": [1]})"); }, Refuses("1 entries for 4 layers"));
  EXPECT_THAT([&] { rotating(R"({"no_rope_layer_interval": 0})"); }, Refuses("cannot be 0"));
}

TEST(HuggingFace, AnAbsentKeyIsNotANullOne) {
  const auto spec = [](const char* text) { return spec_of_config(Json::parse(text)); };
  const ModelSpec absent = spec(R"({"model_type": "mistral"})");
  EXPECT_EQ(last_attention(absent).kv_heads, 8);
  EXPECT_EQ(last_attention(absent).window, 4096);
  const ModelSpec null =
      spec(R"({"model_type": "mistral", "num_key_value_heads": null, "sliding_window": null})");
  EXPECT_EQ(last_attention(null).kv_heads, 32);
  EXPECT_EQ(last_attention(null).window, 0);
  EXPECT_EQ(last_attention(spec(R"({"model_type": "qwen3", "hidden_size": 1024})")).head_size, 128);
  EXPECT_THAT(windows_of(spec(R"({"model_type": "qwen2", "sliding_window": 9})")),
              ::testing::Each(0));
  EXPECT_THAT(
      windows_of(spec(R"({"model_type": "qwen2", "sliding_window": 9, "use_sliding_window": true,
                       "num_hidden_layers": 3, "max_window_layers": 1})")),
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

ModelSpec spec_with(const std::string& family, const char* keys) {
  Json config = Json::parse(keys);
  config["model_type"] = family;
  return spec_of_config(config);
}

TEST(HuggingFace, ReadsTheOldSpellingsOfGemmaAndPhi) {
  EXPECT_EQ(patched_spec("tiny_gemma3", R"({"rope_parameters": null, "layer_types": null,
      "rope_theta": 500, "rope_scaling": {"rope_type": "linear", "factor": 2}})"),
            patched_spec("tiny_gemma3", "{}"));
  for (const char* type : {"su", "yarn", "longrope"}) {
    const std::string patch = format(R"({{"rope_parameters": null, "rope_theta": 500,
        "partial_rotary_factor": 0.75, "rope_scaling": {{"type": "{}",
        "short_factor": [1, 1.1, 1.3], "long_factor": [1.5, 3, 8]}}}})",
                                     type);
    EXPECT_EQ(patched_spec("tiny_phi3", patch.c_str()), patched_spec("tiny_phi3", "{}"));
  }
}

TEST(HuggingFace, PhisCopyOfTheUsualCodeIsNoReasonToRefuseIt) {
  const char* usual =
      R"({"auto_map": {"AutoModelForCausalLM": "a/b--modeling_phi3.Phi3ForCausalLM"}})";
  EXPECT_EQ(spec_with("phi3", usual), spec_with("phi3", "{}"));
  EXPECT_THAT([&] { spec_with("llama", usual); }, Refuses("auto_map"));
  EXPECT_THAT([] { spec_with("phi3", R"({"auto_map": {"AutoModelForCausalLM": "a.B"}})"); },
              Refuses("auto_map"));
}

TEST(HuggingFace, GemmaAndMinistralHaveTheirOwnDefaults) {
  const ModelSpec gemma = spec_with("gemma3_text", R"({"num_hidden_layers": 4, "head_dim": 128,
      "sliding_window_pattern": 2, "sliding_window": 9, "rope_local_base_freq": 50})");
  EXPECT_THAT(windows_of(gemma), ::testing::ElementsAre(9, 0, 9, 0));
  EXPECT_EQ(gemma.mixers<AttentionSpec>().front()->rope, RopeSpec{50});
  EXPECT_EQ(last_attention(gemma).rope, RopeSpec{1e6f});
  EXPECT_EQ(last_attention(gemma).score_scale, 1.0f / 16);
  EXPECT_EQ(spec_with("ministral3", "{}"),
            spec_with("ministral3", R"({"rope_parameters": {"type": "yarn", "rope_theta": 1e6,
      "factor": 16, "original_max_position_embeddings": 16384, "max_position_embeddings": 262144,
      "mscale": 1, "mscale_all_dim": 1, "llama_4_scaling_beta": 0.1}})"));
}

TEST(HuggingFace, RefusesWhatTheNewerFamiliesCanHaveAndIngotLacks) {
  for (const auto& [model, patch, message] : std::vector<std::array<const char*, 3>>{
           {"tiny_granite4", R"({"num_local_experts": 4})", "experts are not supported"},
           {"tiny_granite4", R"({"layer_types": ["mamba", "attention"]})", "Mamba2"},
           {"tiny_granite4", R"({"layer_types": null})", "Mamba2"},
           {"tiny_gemma3", R"({"final_logit_softcapping": 30})", "final_logit_softcapping"},
           {"tiny_gemma3", R"({"use_bidirectional_attention": true})", "bidirectional"},
           {"tiny_gemma3", R"({"rope_parameters": {"rope_theta": 5}})", "no type of layer"},
           {"tiny_phi3", R"({"rope_parameters": {"long_factor": [1]}})", "must each have 3"},
           {"tiny_phi3", R"({"rope_parameters": {"long_factor": [1, 0, 1]}})", "cannot hold 0"},
           {"tiny_phi3", R"({"rope_parameters": {"partial_rotary_factor": 2}})", "cannot be 2"},
           {"tiny_phi3", R"({"intermediate_size": 32})", "gate_up_proj.weight has the shape"},
           {"tiny_phi3", R"({"num_hidden_layers": 3})", "2.self_attn.qkv_proj.weight is missing"},
           {"tiny_gemma4", R"({"attention_k_eq_v": true})", "attention_k_eq_v"},
           {"tiny_gemma4", R"({"enable_moe_block": true})", "enable_moe_block"},
           {"tiny_gemma4", R"({"rope_parameters": {"full_attention": {"rope_type": "default"}}})",
            "needs the rope_type 'proportional'"},
           {"tiny_gemma4", R"({"use_bidirectional_attention": "all"})", "use_bidirectional"},
           {"tiny_gemma4", R"({"num_kv_shared_layers": 4})", "no full_attention layer to share"},
           {"tiny_gemma4", R"({"per_layer_config": {"1": {"hidden_size": 8}}})",
            "only for head_dim"},
           {"tiny_gemma4", R"({"per_layer_config": {"4": {"head_dim": 8}}})", "cannot share"},
           {"tiny_gemma4", R"({"vocab_size_per_layer_input": 8})", "vocab_size_per_layer_input"},
           {"tiny_lfm2", R"({"conv_L_cache": 1})", "2 to 256 taps"},
           {"tiny_lfm2", R"({"block_multiple_of": 0})", "in multiples of 0"},
           {"tiny_lfm2", R"({"layer_types": ["conv", "conv", "conv"]})", "no block has attention"},
           {"tiny_lfm2", R"({"layer_types": ["conv", "sliding_attention", "conv"]})",
            "sliding_attention is not"},
           {"tiny_lfm3", R"({"rope_parameters": {"full_attention": null}})", "no full_attention"},
           {"tiny_lfm3", R"({"rope_parameters": {"full_attention": {"rope_type": "yarn"}}})",
            "'yarn'"},
           {"tiny_qwen35", R"({"linear_num_key_heads": 3})", "4 heads cannot share 3"},
           {"tiny_qwen35", R"({"hidden_act": "gelu"})", "hidden_act"},
           {"tiny_llama", R"({"rope_parameters": {"llama_4_scaling_beta": 1}})", "llama_4"}}) {
    EXPECT_THAT([&] { read_hugging_face_folder(patched(model, patch)); }, Refuses(message));
  }
}

TEST(HuggingFace, ReadsTheOtherSpellingsOfHybridModels) {
  for (const auto& [model, patch] : std::vector<std::array<const char*, 2>>{
           {"tiny_lfm2", R"({"layer_types": null, "full_attn_idxs": [0], "block_ff_dim": 70,
               "intermediate_size": 1, "tie_word_embeddings": false, "tie_embedding": true})"},
           {"tiny_gemma4", R"({"rope_parameters": null, "use_bidirectional_attention": "vision"})"},
           {"tiny_gemma4", R"({"per_layer_config": null, "global_head_dim": 32})"},
           {"tiny_gemma4", R"({"per_layer_config": {"1": null, "01": {"head_dim": 32}}})"},
           {"tiny_lfm3", R"({"rope_parameters": null})"},
           {"tiny_lfm3",
            R"({"auto_map": {"AutoModelForCausalLM": "modeling_lfm3.Lfm3ForCausalLM"}})"},
           {"tiny_lfm3", R"({"rope_parameters": {"full_attention": {"rope_type": "default"}}})"},
           {"tiny_qwen35", R"({"layer_types": null, "full_attention_interval": 2, "rope_parameters":
               {"partial_rotary_factor": null, "mrope_section": [1, 1, 0], "mrope_interleaved": true}})"}}) {
    EXPECT_EQ(patched_spec(model, patch), patched_spec(model, "{}")) << patch;
  }
}

TEST(HuggingFace, ReadsQwen35InItsWrapperAndAsMlxSavesIt) {
  const ModelData expected = read_hugging_face_folder("testdata/tiny_qwen35");
  for (const bool is_mlx : {false, true}) {
    const fs::path folder = patched("tiny_qwen35");
    Json config = {{"model_type", "qwen3_5"},
                   {"architectures", {"Qwen3_5ForConditionalGeneration"}}};
    config["text_config"] = parse_json_object(read_file(folder / "config.json"));
    write_file(folder / "config.json", config.dump());
    TensorMap tensors = {{"model.visual.norm.weight", random_tensor({3}, 1)},
                         {"mtp.norm.weight", random_tensor({3}, 2)}};
    for (auto [name, tensor] : read_safetensors("testdata/tiny_qwen35/model.safetensors").tensors) {
      if (is_mlx && tensor.shape().size() == 3) tensor = tensor.reshaped({tensor.rows(), 4, 1});
      if (is_mlx && name.ends_with("norm.weight")) tensor = *expected.parameters.at(name).dense();
      const bool is_inner = !is_mlx && name.starts_with("model.");
      tensors[is_mlx     ? "language_model." + name
              : is_inner ? "model.language_model" + name.substr(5)
                         : name] = tensor;
    }
    write_safetensors(folder / "model.safetensors", {tensors});
    const ModelData model = read_hugging_face_folder(folder);
    EXPECT_EQ(model.info.spec, expected.info.spec);
    for (const auto& [name, weight] : expected.parameters)
      EXPECT_TRUE(Identical(*model.parameters.at(name).dense(), *weight.dense())) << name;
  }
}

TEST(HuggingFace, ReadsGemma4InItsWrapperAndLeavesOutUnusedKeys) {
  const ModelData expected = read_hugging_face_folder("testdata/tiny_gemma4");
  const fs::path folder = patched("tiny_gemma4");
  Json config = {{"model_type", "gemma4"}, {"architectures", {"Gemma4ForConditionalGeneration"}}};
  config["text_config"] = parse_json_object(read_file(folder / "config.json"));
  write_file(folder / "config.json", config.dump());
  const std::string inner = "model.language_model";
  TensorMap tensors = {{"model.audio_tower.norm.weight", random_tensor({3}, 1)},
                       {inner + ".layers.4.self_attn.k_proj.weight", random_tensor({3, 2}, 2)},
                       {inner + ".layers.4.self_attn.k_norm.weight", random_tensor({3}, 3)}};
  for (const auto& [name, tensor] :
       read_safetensors("testdata/tiny_gemma4/model.safetensors").tensors)
    tensors[inner + name.substr(5)] = tensor;
  write_safetensors(folder / "model.safetensors", {tensors});
  const ModelData model = read_hugging_face_folder(folder);
  EXPECT_EQ(model.info.spec, expected.info.spec);
  ASSERT_EQ(model.parameters.size(), expected.parameters.size());
  for (const auto& [name, weight] : expected.parameters)
    EXPECT_TRUE(Identical(*model.parameters.at(name).dense(), *weight.dense())) << name;
}

TEST(HuggingFace, ReadsLfm3sGateUnderEitherName) {
  const fs::path folder = patched("tiny_lfm3");
  Safetensors contents = read_safetensors("testdata/tiny_lfm3/model.safetensors");
  const std::string name = "model.layers.1.self_attn.g_proj.weight";
  auto gate = contents.tensors.extract("model.layers.1.self_attn.gate_proj.weight");
  contents.tensors[name] = gate.mapped();
  write_safetensors(folder / "model.safetensors", contents);
  for (const fs::path& source : {folder, fs::path("testdata/tiny_lfm3")}) {
    EXPECT_TRUE(
        Identical(*read_hugging_face_folder(source).parameters.at(name).dense(), gate.mapped()));
  }
}

TEST(HuggingFace, TheSecondNamesOfGpt2sSizesWin) {
  EXPECT_EQ(spec_with("gpt2", R"({"n_head": 8, "num_attention_heads": 2, "hidden_size": 64,
                                  "num_hidden_layers": 3, "max_position_embeddings": 99})"),
            spec_with("gpt2", R"({"n_head": 2, "n_embd": 64, "n_layer": 3, "n_positions": 99})"));
}

TEST(HuggingFace, EveryFamilyRefusesTheKeysThatMakeItAnotherModel) {
  for (const char* family : {"llama", "mistral", "qwen2", "qwen3", "gpt2", "granite", "smollm3"}) {
    for (const char* keys : {R"({"is_causal": false})", R"({"is_encoder_decoder": true})",
                             R"({"per_layer_config": {"1": {"sliding_window": 4}}})",
                             R"({"configuration_files": ["config.5.0.0.json"]})",
                             R"({"transformers_weights": "other.safetensors"})",
                             R"({"architectures": ["LlamaForSequenceClassification"]})",
                             R"({"auto_map": {"AutoModelForCausalLM": "modeling.Model"}})"}) {
      EXPECT_THAT([&] { spec_with(family, keys); },
                  FailsWith(ErrorCode::kUnsupported, Json::parse(keys).begin().key()));
    }
    EXPECT_EQ(spec_with(family, R"({"is_causal": true, "per_layer_config": {}, "pretraining_tp": 2,
                  "architectures": ["GPT2LMHeadModel", "Qwen3Model", "LLaMAForCausalLM"],
                  "auto_map": {"AutoTokenizer": ["a.B", null]}})"),
              spec_with(family, "{}"));
  }
}

TEST(HuggingFace, RefusesAWindowThatOnlyTheCacheOfTransformersHas) {
  const char* chunked = R"({"sliding_window": null, "attention_chunk_size": 4})";
  for (const char* family : {"llama", "gpt2"}) {
    EXPECT_THAT([&] { spec_with(family, R"({"sliding_window": 4})"); }, Refuses("sliding_window"));
    for (const char* idle :
         {R"({"sliding_window": 2048})",
          R"({"sliding_window": 4, "num_hidden_layers": 1, "layer_types": ["full_attention"]})"}) {
      EXPECT_THAT(windows_of(spec_with(family, idle)), ::testing::Each(0));
    }
  }
  for (const char* family : {"llama", "gpt2", "mistral"})
    EXPECT_THAT([&] { spec_with(family, chunked); }, Refuses("attention_chunk_size"));
  EXPECT_EQ(spec_with("qwen2", chunked), spec_with("qwen2", "{}"));
}

TEST(HuggingFace, IgnoresTheKeysOfYarnThatTransformersIgnores) {
  EXPECT_EQ(patched_spec("tiny_qwen3",
                         R"({"rope_parameters": {"attn_factor": 0.878, "finetuned": true}})"),
            patched_spec("tiny_qwen3", "{}"));
}

TEST(HuggingFace, RefusesARopeScalingThatHidesTheta) {
  const char* scaled = R"({"rope_scaling": {"rope_type": "linear", "factor": 2}})";
  EXPECT_THAT([&] { patched_spec("tiny_llama", scaled); }, Refuses("disregards the rope_theta"));
  EXPECT_EQ(
      patched_spec("tiny_llama", R"({"rope_theta": 50000,
                "rope_scaling": {"rope_type": "linear", "factor": 2}})"),
      patched_spec("tiny_llama", R"({"rope_parameters": {"rope_type": "linear", "factor": 2}})"));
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

// transformers generates from the files alone, and not from its configuration class's defaults.
TEST(HuggingFace, HasNoStartOrStopTokenThatNoFileNames) {
  for (const char* name : {"tiny_llama", "tiny_mistral", "tiny_gpt2"}) {
    const fs::path folder = patched(name, R"({"bos_token_id": null, "eos_token_id": null})");
    const auto read = [&] { return read_hugging_face_folder(folder).info.generation; };
    write_file(folder / "generation_config.json", "{}");
    EXPECT_THAT(read().stop_tokens, ::testing::IsEmpty());
    fs::remove(folder / "generation_config.json");
    EXPECT_THAT(read().stop_tokens, ::testing::IsEmpty());
    EXPECT_EQ(read().start_token, std::nullopt);
  }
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
