#include "core/quant/grids.h"
#include "runtime/interchange/export/export.h"
#include "runtime/interchange/export/test_readers.h"
#include "runtime/interchange/export/testing.h"
#include "runtime/model/tokenizer_files.h"

namespace ingot::exporting {
namespace {

namespace fs = std::filesystem;
using namespace ingot::testing;
using runtime::ModelData;
using ::testing::Contains;
using ::testing::FloatEq;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pointwise;

const std::string kUp = "model.layers.1.mlp.up_proj";

class CompressedTensors : public ::testing::Test {
 protected:
  CompressedTensorsReader exported(const ModelData& model) {
    const Exported result = write_compressed_tensors(folder_, model, {}, Target::kTransformers);
    int64_t bytes = 0;
    for (const auto& entry : fs::directory_iterator(folder_)) bytes += entry.file_size();
    EXPECT_EQ(result.bytes, bytes);
    EXPECT_EQ(std::distance(fs::directory_iterator(root_), {}), 1);
    notes_ = result.notes;
    return CompressedTensorsReader(folder_);
  }

  CompressedTensorsReader expect_same_values(const ModelData& model) {
    CompressedTensorsReader folder = exported(model);
    for (const auto& [name, weight] : model.parameters)
      EXPECT_TRUE(folder.values(name) == values_of(model, name)) << name;
    return folder;
  }

  void expect_refusal(const ModelData& model, const std::string& text,
                      ErrorCode code = ErrorCode::kUnsupported) {
    EXPECT_THAT([&] { write_compressed_tensors(folder_, model); }, FailsWith(code, text));
  }

  fs::path root_ = scratch_folder();
  fs::path folder_ = root_ / "export";
  std::vector<std::string> notes_;
};

TEST_F(CompressedTensors, AFloatModelOfEveryFamilyComesBackTheSame) {
  for (const std::string& name : tiny_models()) {
    SCOPED_TRACE(name);
    ModelData model = tiny_model(name);
    model.info.chat_template = "{{ messages }}";
    model.info.generation = {
        {0, 7}, std::nullopt, {.temperature = 0.6f, .top_k = 20, .top_p = 0.9f}};
    const Json original = parse_json_object(read_file("testdata/" + name + "/config.json"));
    const Json config = exported(model).config;
    for (const char* key : {"architectures", "dtype"}) EXPECT_EQ(config[key], original[key]);
    EXPECT_THAT(notes_, IsEmpty());

    const ModelData read = runtime::read_hugging_face_folder(folder_);
    EXPECT_TRUE(read.info.spec == model.info.spec);
    EXPECT_EQ(read.info.tokenizer_json, model.info.tokenizer_json);
    EXPECT_EQ(read.info.chat_template, model.info.chat_template);
    EXPECT_EQ(read.info.generation.stop_tokens, model.info.generation.stop_tokens);
    EXPECT_EQ(read.info.generation.sampling.top_p, 0.9f);
    for (const auto& [tensor, weight] : model.parameters)
      EXPECT_TRUE(Identical(*read.parameters.at(tensor).dense(), *weight.dense())) << tensor;
  }
}

TEST_F(CompressedTensors, CarriesSpecialTokensTemplatesAndRules) {
  ModelData model = tiny_model("tiny_llama");
  runtime::ModelInfo& info = model.info;
  runtime::apply_tokenizer_settings(
      {{{"eos_token", "<eos>"}, {"pad_token", "<|endoftext|>"}, {"image_token", "<image>"}},
       Json::object(),
       Json::object()},
      info);
  info.chat_template = "chat";
  info.named_chat_templates = {{"tool_use", "tools"}, {"../odd", "odd"}};
  info.generation = {{0, 7}, 0, {.temperature = 1, .typical_p = 0.9f}, R"({"num_beams":2})"};
  exported(model);
  const runtime::ModelInfo read = runtime::read_hugging_face_folder(folder_).info;
  EXPECT_EQ(read.tokenizer_json, info.tokenizer_json);
  EXPECT_EQ(read.special_tokens, info.special_tokens);
  EXPECT_EQ(read.chat_template, "chat");
  EXPECT_EQ(read.named_chat_templates, info.named_chat_templates);
  EXPECT_EQ(read.generation.stop_tokens, info.generation.stop_tokens);
  EXPECT_EQ(read.generation.sampling.typical_p, 0.9f);
  EXPECT_EQ(read.generation.rules_json, info.generation.rules_json);
}

TEST_F(CompressedTensors, W4a16HasItsWeightsConfigAndTokenizer) {
  const ModelData model = rounded(wide_model("tiny_llama"), "int4");
  const CompressedTensorsReader folder = expect_same_values(model);
  // Rows of 192 have no whole groups of 128, so every layer takes groups of 64.
  EXPECT_EQ(folder.config["quantization_config"], Json::parse(R"({
    "quant_method": "compressed-tensors", "quantization_status": "compressed",
    "format": "pack-quantized", "ignore": ["lm_head"],
    "config_groups": {"group_0": {"targets": ["Linear"], "format": "pack-quantized",
      "weights": {"num_bits": 4, "type": "int", "symmetric": true, "dynamic": false,
                  "strategy": "group", "group_size": 64}}}})"));
  EXPECT_EQ(folder.config["tie_word_embeddings"], true);
  EXPECT_FALSE(folder.tensors.contains("lm_head.weight"));
  EXPECT_EQ(read_file(folder_ / "tokenizer.json"), model.info.tokenizer_json);
  EXPECT_EQ(parse_json_object(read_file(folder_ / "tokenizer_config.json"))["eos_token"],
            "<|endoftext|>");
  EXPECT_THAT(notes_, Not(Contains(HasSubstr("Activations"))));
}

TEST_F(CompressedTensors, Fp8HasItsWeightsAndCalibratedInputs) {
  const CompressedTensorsReader folder =
      expect_same_values(rounded(tiny_model("tiny_qwen2"), "fp8"));
  EXPECT_EQ(folder.scheme_of(kUp), Json::parse(R"({
    "targets": ["Linear"], "format": "float-quantized",
    "weights": {"num_bits": 8, "type": "float", "symmetric": true, "dynamic": false,
                "strategy": "channel"},
    "input_activations": {"num_bits": 8, "type": "float", "symmetric": true, "dynamic": false,
                          "strategy": "tensor"}})"));
  EXPECT_TRUE(folder.scheme_of("lm_head").is_null());
  EXPECT_EQ(folder.tensors.at(kUp + ".input_scale").data()[0], 4.0f / 448);
}

TEST_F(CompressedTensors, EverySymmetricSchemeKeepsItsValues) {
  for (const char* preset :
       {"w4a8", "8da4w", "int8wo", "int8dq", "int8", "fp8_blockwise_real_quant", "mxfp4"}) {
    SCOPED_TRACE(preset);
    expect_same_values(rounded(wide_model("tiny_qwen3"), preset));
  }
}

TEST_F(CompressedTensors, SaysWhichActivationsDiffer) {
  const ModelData model = tiny_model("tiny_llama");
  exported(rounded(model, "w4a8"));
  EXPECT_THAT(notes_, Contains("Activations will differ: inputs are int8/32 here, and float there "
                               "(model.layers.0.self_attn.q_proj and 14 more)."));
  EXPECT_EQ(exported(rounded(model, "int8dq")).scheme_of(kUp)["input_activations"]["strategy"],
            "token");
  EXPECT_THAT(notes_, Contains(HasSubstr("float there (lm_head)")));
}

TEST_F(CompressedTensors, Nvfp4DividesByItsGlobalScale) {
  const ModelData model = rounded(tiny_model("tiny_llama"), "fp4");
  const CompressedTensorsReader folder = exported(model);
  EXPECT_THAT(folder.values(kUp + ".weight"),
              Pointwise(FloatEq(), values_of(model, kUp + ".weight")));
  EXPECT_FLOAT_EQ(folder.tensors.at(kUp + ".input_global_scale").data()[0], 448 * 6 / 4.0f);
  EXPECT_THAT([&] { write_compressed_tensors(folder_, rounded(wide_model("tiny_llama"), "fp4")); },
              FailsWith(ErrorCode::kUnsupported, "vLLM keeps one nvfp4 tensor scale"));
}

TEST_F(CompressedTensors, AMixNamesEachLayer) {
  ModelData model = tiny_model("tiny_llama");
  pack(model, kUp + ".weight", grids::kQ4);
  pack(model, "model.layers.0.mlp.down_proj.weight", grids::per_tensor(NumberFormat::kE4m3));
  const Json config = expect_same_values(model).config["quantization_config"];
  EXPECT_EQ(config["format"], "mixed-precision");
  EXPECT_EQ(config["config_groups"].size(), 2);
  EXPECT_EQ(config["ignore"].size(), 13);
}

TEST_F(CompressedTensors, AQuantizedGpt2BecomesItsValues) {
  const ModelData model = rounded(tiny_model("tiny_gpt2"), "w4a8");
  exported(model);
  EXPECT_THAT(notes_, Contains(HasSubstr("Conv1D")));
  const ModelData read = runtime::read_hugging_face_folder(folder_);
  for (const auto& [name, weight] : model.parameters)
    EXPECT_TRUE(values_of(read, name) == values_of(model, name)) << name;
}

TEST_F(CompressedTensors, RefusesWhatItCannotHoldAndNamesTheNearest) {
  const ModelData model = tiny_model("tiny_llama");
  expect_refusal(rounded(model, "int4wo"), "model.layers.0.self_attn.q_proj: compressed-tensors");
  expect_refusal(rounded(model, "w4a8_awq"), "the nearest that it holds is --scheme int4");
  ModelData smoothed = rounded(model, "int8_sq");
  smoothed.parameters[kUp + ".input_scales"] = random_tensor({64}, 1);
  expect_refusal(smoothed, "--scheme int8dq");
  ModelData ragged = model;
  for (auto* mlp : ragged.info.spec.mixers<runtime::MlpSpec>()) mlp->width = 100;
  expect_refusal(rounded(refilled(ragged), "w4a8"), "int4/row");
  EXPECT_TRUE(fs::is_empty(root_));
}

TEST_F(CompressedTensors, ReplacesOnlyAnEarlierExport) {
  const ModelData model = tiny_model("tiny_llama3");
  fs::create_directory(folder_);
  for (const char* name : {"config.json", "model.safetensors"})
    write_file(folder_ / name, read_file(fs::path("testdata/tiny_llama3") / name));
  expect_refusal(model, "neither empty nor an earlier export", ErrorCode::kInvalidArgument);
  fs::remove_all(folder_);
  write_file(folder_, "a file");
  expect_refusal(model, "it is a file", ErrorCode::kIo);
  fs::remove(folder_);

  ModelData chatty = model;
  chatty.info.chat_template = "{{ messages }}";
  exported(chatty);
  exported(model);
  EXPECT_FALSE(fs::exists(folder_ / "chat_template.jinja"));
  const Progress add_file = [&](int64_t, int64_t) { write_file(folder_ / "README.md", "mine"); };
  EXPECT_THAT([&] { write_compressed_tensors(folder_, model, add_file); },
              FailsWith(ErrorCode::kInvalidArgument, "README.md is no part of an export"));
  EXPECT_EQ(read_file(folder_ / "README.md"), "mine");
}

TEST_F(CompressedTensors, Nf4IsRefused) {
  ModelData model = wide_model("tiny_llama");
  pack(model, "model.layers.0.mlp.up_proj.weight", grids::symmetric(NumberFormat::kNf4, 32));
  expect_refusal(model, "nf4/32 weights exactly: it has no type with their values");
}

TEST_F(CompressedTensors, GridsOfFewBitsAreHeldExactlyOrRefusedByName) {
  using namespace grids;
  const auto with_grid = [](const QuantSpec& grid) {
    ModelData model = wide_model("tiny_llama");
    pack(model, "model.layers.0.mlp.down_proj.weight", grid);
    return model;
  };
  for (const QuantSpec& grid : {kQ4Min, kIq4Nl, kQ3K, kQ4K, kQ6K, affine_blocks(kInt8),
                                byte_scaled(kNl4), byte_scaled(kInt4, 16)}) {
    expect_refusal(with_grid(grid), "cannot hold " + to_string(grid) + " weights");
  }
  expect_same_values(with_grid(byte_scaled(kInt4)));
  expect_same_values(with_grid(byte_scaled(kInt8, 64)));
  for (const NumberFormat format : {kInt2, kInt3, kInt5, kInt6})
    expect_same_values(with_grid(signed_blocks(format)));
}

TEST_F(CompressedTensors, LayersThatVllmJoinsAreStoredInOneWidth) {
  ModelData model = wide_model("tiny_llama");
  const std::string block = "model.layers.0.self_attn.";
  pack(model, block + "q_proj.weight", grids::kQ4);
  pack(model, block + "k_proj.weight", grids::kQ5);
  pack(model, block + "v_proj.weight", grids::kQ8);
  pack(model, block + "o_proj.weight", grids::kQ4);
  for (const auto& [target, in_bytes] : {std::pair(Target::kVllm, 3), {Target::kTransformers, 2}}) {
    write_compressed_tensors(folder_, model, {}, target);
    const CompressedTensorsReader folder(folder_);
    for (const auto& [name, weight] : model.parameters)
      EXPECT_TRUE(folder.values(name) == values_of(model, name)) << name;
    std::map<int, int64_t> layers_by_bits;
    for (const Json& group : folder.config["quantization_config"]["config_groups"])
      layers_by_bits[group["weights"]["num_bits"]] += std::ssize(group["targets"]);
    EXPECT_EQ(layers_by_bits, (std::map<int, int64_t>{{4, 4 - in_bytes}, {8, in_bytes}}));
  }
}

TEST_F(CompressedTensors, AnInterruptLeavesTheEarlierFolder) {
  exported(tiny_model("tiny_llama"));
  const std::string earlier = read_file(folder_ / "model.safetensors");
  const Progress stop = [](int64_t, int64_t) { fail(ErrorCode::kCancelled, "stop"); };
  EXPECT_THAT([&] { write_compressed_tensors(folder_, tiny_model("tiny_qwen2"), stop); },
              FailsWith(ErrorCode::kCancelled, "stop"));
  EXPECT_EQ(read_file(folder_ / "model.safetensors"), earlier);
  EXPECT_EQ(std::distance(fs::directory_iterator(root_), {}), 1);
}

}  // namespace
}  // namespace ingot::exporting
