// Models as people have them: with a PEFT adapter, under a wrapper's names, or of another format.

#include "core/io/file.h"
#include "core/io/json.h"
#include "core/io/safetensors.h"
#include "core/tensor_testing.h"
#include "core/testing.h"
#include "runtime/interchange/import/import.h"
#include "runtime/session.h"

namespace ingot::importing {
namespace {

using namespace ingot::testing;
using runtime::ModelData;

namespace fs = std::filesystem;

const fs::path kBase = "testdata/tiny_llama";
const fs::path kAdapter = "testdata/checkpoints/peft_patterns";

ModelData read(const fs::path& path, const Options& options = {}) {
  ThreadPool threads(2);
  return read_checkpoint(path, threads, options).model;
}

TensorMap tensors_of(const ModelData& model) {
  TensorMap tensors;
  for (const auto& [name, weight] : model.parameters) tensors[name] = *weight.dense();
  return tensors;
}

auto Refuses(const std::string& text) {
  return ::testing::ThrowsMessage<Error>(::testing::HasSubstr(text));
}

void expect_logits_of_peft(const ModelData& model, const fs::path& adapter = kAdapter) {
  const TensorMap golden = read_safetensors(adapter / "golden.safetensors").tensors;
  runtime::Session session{runtime::Model(model.with_float_type(DType::kF32))};
  const std::span<const float> logits = session.feed(golden.at("tokens").values<int32_t>());
  EXPECT_TRUE(Near(Tensor::from(logits, {std::ssize(logits)}), golden.at("logits"), 0, 1e-5));
}

TEST(PeftAdapter, GivesTheLogitsOfPeftWhenItStaysApart) {
  for (const std::string family : {"gpt2", "phi3", "qwen35"}) {
    const fs::path folder = "testdata/checkpoints/peft_apart_" + family;
    const runtime::Model base(read("testdata/tiny_" + family).with_float_type(DType::kF32));
    runtime::Session session(base.with_adapter(read_peft_adapter(folder, base.spec())));
    const TensorMap golden = read_safetensors(folder / "golden.safetensors").tensors;
    const std::span<const float> logits = session.feed(golden.at("tokens").values<int32_t>());
    EXPECT_TRUE(Near(Tensor::from(logits, {std::ssize(logits)}), golden.at("logits"), 0, 1e-4))
        << family;
  }
}

class Folder : public ::testing::Test {
 protected:
  void copy(const fs::path& from, std::initializer_list<const char*> names) const {
    for (const char* name : names) write_file(folder_ / name, read_file(from / name));
  }
  void patch(const char* name, const std::string& changes) const {
    Json json = parse_json_object(read_file(folder_ / name));
    json.merge_patch(Json::parse(changes));
    write_file(folder_ / name, json.dump());
  }
  void put_adapter(const fs::path& base) const {
    copy(kAdapter, {"adapter_config.json", "adapter_model.safetensors"});
    patch("adapter_config.json", Json{{"base_model_name_or_path", base}}.dump());
  }
  void put_weights(const TensorMap& tensors, const char* name = "model.safetensors") const {
    copy(kBase, {"config.json"});
    write_safetensors(folder_ / name, {tensors});
  }
  void expect_base(const ModelData& model) const {
    ASSERT_EQ(model.parameters.size(), base_.size());
    for (const auto& [name, tensor] : tensors_of(model))
      EXPECT_TRUE(Identical(tensor, base_.at(name))) << name;
  }

  const fs::path folder_ = scratch_folder();
  const TensorMap base_ = tensors_of(read(kBase));
};

TEST(Adapter, EachKindGivesTheLogitsOfPeft) {
  for (const auto& [name, stays_tied] : std::map<std::string, bool>{{"patterns", true},
                                                                    {"dora", false},
                                                                    {"tied", true},
                                                                    {"tokens", true},
                                                                    {"head", false},
                                                                    {"gpt2", true}}) {
    SCOPED_TRACE(name);
    const fs::path adapter = "testdata/checkpoints/peft_" + name;
    const ModelData model = read(adapter);
    expect_logits_of_peft(model, adapter);
    EXPECT_EQ(model.info.spec.tied_head, stays_tied);
  }
  expect_logits_of_peft(read(kAdapter / "adapter_model.safetensors"));
}

TEST_F(Folder, AnAdapterTakesItsBaseFromTheHubAndItsTextFromBesideIt) {
  put_adapter("acme/tiny");
  EXPECT_THAT([&] { read(folder_); }, FailsWith(ErrorCode::kNotFound, "adapter for 'acme/tiny'"));
  expect_logits_of_peft(read(folder_, {.config = kBase / "config.json"}));

  // As a Trainer leaves them.
  write_file(folder_ / "training_args.bin", "no weights");
  copy(kBase, {"config.json"});
  write_file(folder_ / "tokenizer_config.json", R"({"pad_token": "<pad>"})");
  write_file(folder_ / "chat_template.jinja", "own");
  const Download download = [](const std::string& id) {
    EXPECT_EQ(id, "acme/tiny");
    return kBase;
  };
  const ModelData model = read(folder_, {.download = download});
  expect_logits_of_peft(model);
  for (const runtime::ModelInfo& info : {model.info, read_text_info(folder_, download)}) {
    EXPECT_EQ(info.chat_template, "own");
    EXPECT_EQ(runtime::Tokenizer::from_json(info.tokenizer_json).size(), 301);
  }
}

TEST_F(Folder, AnAdapterBesideItsBaseIsMerged) {
  put_weights(base_);
  for (const fs::path& base : {kBase, fs::path("."), fs::path("/gone")}) {
    put_adapter(base);
    expect_logits_of_peft(read(folder_));
  }
  expect_base(read(folder_ / "model.safetensors"));
  fs::remove(folder_ / "adapter_config.json");
  EXPECT_THAT([&] { read(folder_); }, Refuses("adapter_config.json"));
}

TEST_F(Folder, AnAdapterIsNotMergedTwice) {
  put_weights(tensors_of(read(kAdapter)));
  put_adapter(kBase);
  expect_logits_of_peft(read(folder_));
  EXPECT_EQ(read(folder_).info.tokenizer_json, read_file(kBase / "tokenizer.json"));
  put_adapter("/gone");
  EXPECT_THAT([&] { read(folder_); }, Refuses("may hold the adapter already"));
  write_file(folder_ / "adapter_model.pt", "torchtune's");
  expect_logits_of_peft(read(folder_));
}

TEST_F(Folder, WithoutItsBaseWeightsBesideDoraAreAmbiguous) {
  const fs::path dora = "testdata/checkpoints/peft_dora";
  put_weights(tensors_of(read(dora)));
  copy(dora, {"adapter_config.json", "adapter_model.safetensors"});
  patch("adapter_config.json", R"({"base_model_name_or_path": "/gone"})");
  EXPECT_THAT([&] { read(folder_); }, Refuses("may hold the adapter already"));
}

TEST_F(Folder, TheStateDictOfAPeftModelNeedsItsConfiguration) {
  TensorMap whole;
  for (const auto& [name, tensor] :
       read_safetensors(kAdapter / "adapter_model.safetensors").tensors) {
    const char* wrapper = name.find("lora_") == std::string::npos ? ".modules_to_save" : "";
    whole[std::string(name).insert(name.rfind('.'), wrapper + std::string(".default"))] = tensor;
  }
  for (const auto& [name, tensor] : base_) {
    const char* wrapper = name.ends_with("input_layernorm.weight") ? ".original_module"
                          : name.ends_with("q_proj.weight")        ? ".base_layer"
                                                                   : "";
    whole["base_model.model." + std::string(name).insert(name.rfind('.'), wrapper)] = tensor;
  }
  put_weights(whole);
  EXPECT_THAT([&] { read(folder_); }, Refuses("LoRA matrices"));
  copy(kAdapter, {"adapter_config.json"});
  expect_logits_of_peft(read(folder_));
}

TEST_F(Folder, AnAdapterThatCannotBeMergedIsRefusedByName) {
  for (const auto& [changes, message] : std::vector<std::pair<const char*, std::string>>{
           {R"({"peft_type": "IA3"})", "peft_type = \"IA3\""},
           {R"({"task_type": "SEQ_CLS"})", "task_type"},
           {R"({"init_lora_weights": "pissa_niter_4"})", "pissa_niter_4"},
           {R"({"alora_invocation_tokens": [3]})", "alora_invocation_tokens"},
           {R"({"layer_replication": [[0, 2]]})", "layer_replication"},
           {R"({"a_later_variant": true})", "a_later_variant"},
           {R"({"r": 4})", "its lora_A has the shape [2, 96]"},
           {R"({"use_dora": true})", "its magnitude vector is missing"},
           {R"({"base_model_name_or_path": "testdata/tiny_gpt2"})", "the base model has no"},
           {R"({"base_model_name_or_path": "acme/tuned"})", "has an adapter itself"}}) {
    put_adapter(kBase);
    patch("adapter_config.json", changes);
    const Options options = {.download = [](const std::string&) { return kAdapter; }};
    EXPECT_THAT([&] { read(folder_, options); }, Refuses(message));
  }
  put_adapter(kBase);
  write_safetensors(folder_ / "adapter_model.safetensors", Safetensors());
  EXPECT_THAT([&] { read(folder_); }, Refuses("holds no tensors"));
}

TEST_F(Folder, WrappersAndAValueHeadAreLeftOut) {
  for (const std::string prefix :
       {"", "_orig_mod.module.model.", "module._orig_mod.base_model.model.model.",
        "pretrained_model.model.", "_fsdp_wrapped_module.model.", "policy.net.model."}) {
    SCOPED_TRACE(prefix);
    TensorMap tensors = {{"v_head.summary.weight", Tensor::zeros(DType::kF32, {1, 64})}};
    for (const auto& [name, tensor] : base_) {
      std::string inner = name.substr(std::string("model.").size());
      if (inner.starts_with("layers.1."))
        inner.insert(9, "_fsdp_wrapped_module._checkpoint_wrapped_module.");
      tensors[prefix + inner] = tensor;
    }
    put_weights(tensors);
    expect_base(read(folder_));
  }
  TensorMap two_models = base_;
  for (const auto& [name, tensor] : base_) two_models["ema." + name] = tensor;
  put_weights(two_models);
  EXPECT_THAT([&] { read(folder_); }, Refuses("two tensors stand for"));
}

TEST_F(Folder, ASafetensorsFileLoadsByItsName) {
  put_weights(base_, "tuned.safetensors");
  EXPECT_TRUE(is_importable(folder_ / "tuned.safetensors"));
  expect_base(read(folder_ / "tuned.safetensors"));
  expect_base(read(folder_));
  expect_base(read(kBase / "model-00002-of-00002.safetensors"));
  runtime::Model(read(kBase)).save(folder_ / "own.safetensors");
  EXPECT_FALSE(is_importable(folder_ / "own.safetensors"));
}

TEST_F(Folder, TheEmbeddingSaysHowLargeTheVocabularyIs) {
  put_weights(base_);
  patch("config.json", R"({"vocab_size": 298})");
  EXPECT_EQ(read(folder_).info.spec.vocabulary, 300);
}

TEST_F(Folder, OtherQuantizersAreRefusedByNameUnlessTheWeightsAreFloat) {
  TensorMap packed = base_;
  packed["model.layers.0.mlp.up_proj.qweight"] = Tensor::zeros(DType::kI32, {8, 96});
  for (const auto& [config, name] : std::vector<std::pair<const char*, std::string>>{
           {R"({"quantization_config": {"quant_method": "hqq"}})", "with hqq,"},
           {R"({"quantization_config": {"load_in_8bit": true}})", "with bitsandbytes,"},
           {R"({"quantization_config": {"quant_method": "gptq", "checkpoint_format": "marlin"}})",
            "with GPTQ's marlin format,"},
           {R"({"quantization_config": {"quant_method": "awq", "version": "GEMV"}})",
            "with AWQ's gemv packing,"},
           {R"({"quantization": {"bits": 4, "lm_head": {"mode": "mxfp8"}}})",
            "with MLX's mode mxfp8,"}}) {
    put_weights(packed);
    patch("config.json", config);
    EXPECT_THAT([&] { read(folder_); }, FailsWith(ErrorCode::kUnsupported, name));
    write_safetensors(folder_ / "model.safetensors", {base_});
    expect_base(read(folder_));
  }
  put_weights(packed);
  EXPECT_THAT([&] { read(folder_); }, Refuses("GPTQ or AWQ, but no quantization_config"));
  std::string file = read_file(folder_ / "model.safetensors");
  write_file(folder_ / "model.safetensors", file.replace(file.find("I32"), 3, "C32"));
  patch("config.json", R"({"quantization_config": {"quant_method": "hqq"}})");
  EXPECT_THAT([&] { read(folder_); }, Refuses("with hqq,"));
  put_weights(base_);
  patch("config.json", R"({"quantization_config": {"quant_method": "gptq"}})");
  expect_base(read(folder_));
}

TEST_F(Folder, TheRuntimeNamesGgufFilesAndLfsPointers) {
  write_file(folder_ / "model.gguf", "GGUF and the rest");
  EXPECT_THAT([&] { runtime::Model::open(folder_ / "model.gguf"); }, Refuses("a GGUF file"));
  put_weights(base_);
  write_file(folder_ / "tokenizer.json", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_THAT([&] { read(folder_); }, Refuses("tokenizer.json: this is a Git LFS pointer"));
}

}  // namespace
}  // namespace ingot::importing
