#include "runtime/interchange/import/import.h"
#include "core/io/file.h"
#include "core/io/json.h"
#include "core/io/pytorch_file.h"
#include "core/io/safetensors.h"
#include "core/tensor_testing.h"
#include "core/testing.h"
#include "runtime/session.h"

namespace ingot::importing {
namespace {

using namespace ingot::testing;
using runtime::ModelData;

namespace fs = std::filesystem;

fs::path stored(const std::string& name) { return "testdata/checkpoints/" + name; }

ModelData read(const fs::path& path, const Options& options = {}) {
  ThreadPool threads(2);
  return read_checkpoint(path, threads, options).model;
}

Tensor values_of(const Weight& weight) {
  Tensor values = nan_tensor(weight.shape());
  weight.read_rows(0, weight.rows(), values.data());
  return values;
}

// A copy of a checkpoint's folder, with a JSON merge patch applied to one file.
fs::path patched(const std::string& name, const char* file, const char* patch) {
  fs::path folder = scratch_folder();
  for (const auto& entry : fs::directory_iterator(stored(name)))
    write_file(folder / entry.path().filename(), read_file(entry));
  Json json = parse_json_object(read_file(folder / file));
  json.merge_patch(Json::parse(patch));
  write_file(folder / file, json.dump());
  return folder;
}

auto Refuses(const std::string& text) {
  return ::testing::ThrowsMessage<Error>(::testing::HasSubstr(text));
}

struct Case {
  std::string folder;
  std::string file;
  std::string key_grid;
  double logit_tolerance = 1e-4;  // Of the largest logit.
  double weight_tolerance = 0;
};

class OtherTools : public ::testing::TestWithParam<Case> {};

TEST_P(OtherTools, WeightsAndLogitsAreTheirs) {
  const Case& given = GetParam();
  const auto path = scratch_folder() / "model.ingot";
  runtime::Model(read(stored(given.folder) / given.file)).save(path);
  ModelData model = runtime::Model::open(path).data().with_float_type(DType::kF32);
  const PackedMatrix* key = model.parameters.at("model.layers.0.self_attn.k_proj.weight").packed();
  EXPECT_EQ(key == nullptr ? "float" : to_string(key->spec()), given.key_grid);

  TensorMap golden = read_safetensors(stored(given.folder) / "golden.safetensors").tensors;
  const Tensor tokens = golden.extract("tokens").mapped();
  const Tensor logits = golden.extract("logits").mapped();
  ASSERT_FALSE(golden.empty());
  for (const auto& [name, values] : golden)
    EXPECT_TRUE(Near(values_of(model.parameters.at(name)), values, 0, given.weight_tolerance))
        << name;
  model.info.kv_types = {DType::kF32};
  EXPECT_TRUE(Near(runtime::Session(runtime::Model(model)).feed_all(tokens.values<int32_t>()),
                   logits, 0, given.logit_tolerance));
}

// Where activations are rounded, a last bit can move one to the next code.
constexpr double kRoundedInputs = 0.01;

INSTANTIATE_TEST_SUITE_P(
    Checkpoints, OtherTools,
    ::testing::Values(Case{"meta_slices", "", "float"},
                      Case{"executorch", "checkpoint.pth", "int4/32", kRoundedInputs},
                      Case{"torchtune_ptq", "", "int4/32", kRoundedInputs},
                      Case{"torchtune_qat", "model-8da4w.pt", "int4/32", kRoundedInputs},
                      Case{"torchtune_qat_qwen2", "model-8da4w.pt", "int4/32", kRoundedInputs},
                      Case{"compressed_w4a16", "", "int4/32"},
                      Case{"compressed_w4a16_asym", "", "int4/32/asym"},
                      Case{"compressed_w8a8", "", "int8/row", kRoundedInputs},
                      Case{"compressed_fp8", "", "fp8/tensor", kRoundedInputs},
                      // They divide by the global scale, and we multiply by its reciprocal.
                      Case{"compressed_nvfp4", "", "nvfp4", kRoundedInputs, 2e-7},
                      Case{"compressed_mixed", "", "int8/32", kRoundedInputs}),
    [](const auto& info) { return info.param.folder; });

TEST(Import, ConvertsAQatCheckpointToTorchaosCodes) {
  for (const auto& [trained, converted] : std::vector<std::pair<std::string, std::string>>{
           {"torchtune_qat/trained.pt", "torchtune_qat/model-8da4w.pt"},
           {"torchtune_qat_qwen2/trained.pt", "torchtune_qat_qwen2/model-8da4w.pt"},
           {"torchao_qat", "torchao_qat/converted.pt"}}) {
    SCOPED_TRACE(trained);
    EXPECT_FALSE(read(stored(trained)).is_quantized());
    const ModelData ours = read(
        stored(trained), {.qat_group_size = 32, .qat_quantized_head = trained == "torchao_qat"});
    const ModelData theirs = read(stored(converted));
    EXPECT_EQ(ours.info.spec, theirs.info.spec);
    EXPECT_EQ(ours.activations.size(), theirs.activations.size());
    for (const auto& [name, weight] : theirs.parameters) {
      const PackedMatrix* packed = ours.parameters.at(name).packed();
      ASSERT_EQ(packed == nullptr, weight.packed() == nullptr) << name;
      if (packed == nullptr) continue;
      EXPECT_TRUE(Identical(packed->codes(), weight.packed()->codes())) << name;
      EXPECT_TRUE(Identical(packed->scales(), weight.packed()->scales())) << name;
    }
    EXPECT_THAT([&] { read(stored(converted), {.qat_group_size = 32}); },
                Refuses("quantized already"));
  }
}

// torchtune saves in Hugging Face's names too, and leaves a tied head in float.
TEST(Import, NeedsToBeToldWhetherATiedHeadWasQuantized) {
  const fs::path tied = "testdata/tiny_llama";
  for (const char* flag : {"--quantized-head", "--float-head"})
    EXPECT_THAT([&] { read(tied, {.qat_group_size = 32}); }, Refuses(flag));
  const ModelData quantized = read(tied, {.qat_group_size = 32, .qat_quantized_head = true});
  EXPECT_NE(quantized.parameters.at("lm_head.weight").packed(), nullptr);
  // The second stores its tied head.
  for (const fs::path& path : {tied, stored("torchao_qat")})
    EXPECT_TRUE(read(path, {.qat_group_size = 32, .qat_float_head = true}).info.spec.tied_head);
  EXPECT_THAT(
      [&] {
        read(tied, {.qat_group_size = 32, .qat_quantized_head = true, .qat_float_head = true});
      },
      Refuses("both quantized and float"));
}

TEST(Import, RoundsAnUncompressedModelToTheCodesOfCompressedTensors) {
  const ModelData theirs = read(stored("compressed_frozen_packed"));
  const ModelData ours = read(stored("compressed_frozen"));
  EXPECT_EQ(ours.parameters.size(), theirs.parameters.size());
  int quantized = 0;
  for (const auto& [name, weight] : theirs.parameters) {
    EXPECT_TRUE(Near(values_of(ours.parameters.at(name)), values_of(weight), 0, 0)) << name;
    if (weight.packed() == nullptr) continue;
    ++quantized;
    ASSERT_NE(ours.parameters.at(name).packed(), nullptr) << name;
    EXPECT_EQ(ours.parameters.at(name).packed()->spec(), weight.packed()->spec()) << name;
  }
  EXPECT_EQ(quantized, 7);
  for (const auto& [name, grids] : theirs.activations)
    EXPECT_EQ(ours.activations.at(name).inputs, grids.inputs) << name;
}

TEST(Import, RoundsAnUncompressedModelOnlyWithFittedScales) {
  const auto with_status = [](const char* status) {
    const Json patch = {{"quantization_config", {{"quantization_status", status}}}};
    return patched("compressed_frozen", "config.json", patch.dump().c_str());
  };
  EXPECT_TRUE(read(with_status("calibration")).is_quantized());
  EXPECT_THAT([&] { read(with_status("initialized")); }, Refuses("'initialized'"));

  const fs::path folder = with_status("frozen");
  TensorMap tensors = read_safetensors(stored("compressed_frozen/model.safetensors")).tensors;
  tensors["model.layers.0.self_attn.v_proj.weight_scale"] = Tensor::zeros(DType::kBf16, {32, 1});
  write_safetensors(folder / "model.safetensors", {tensors});
  EXPECT_THAT([&] { read(folder); }, FailsWith(ErrorCode::kNumeric, "v_proj"));
}

TEST(Import, ReadsTorchtunesCkptExtension) {
  const fs::path folder = patched("torchtune_qat", "config.json", "{}");
  fs::rename(folder / "model-8da4w.pt", folder / "model-8da4w.ckpt");
  EXPECT_TRUE(is_importable(folder / "model-8da4w.ckpt"));
  EXPECT_TRUE(read(folder / "model-8da4w.ckpt").is_quantized());
}

TEST(Import, ReadsTheOlderKeyOfCompressedTensors) {
  const Json config = parse_json_object(read_file(stored("compressed_w4a16") / "config.json"));
  const Json patch = {{"quantization_config", nullptr},
                      {"compression_config", config["quantization_config"]}};
  EXPECT_TRUE(
      read(patched("compressed_w4a16", "config.json", patch.dump().c_str())).is_quantized());
}

TEST(Import, LeavesInFloatWhatTorchaoDoes) {
  const ModelData model = read(stored("torchtune_qat/trained.pt"), {.qat_group_size = 64});
  EXPECT_NE(model.parameters.at("lm_head.weight").packed(), nullptr);
  EXPECT_EQ(model.parameters.at("model.embed_tokens.weight").packed(), nullptr);
  EXPECT_EQ(model.parameters.at("model.layers.0.mlp.down_proj.weight").packed(), nullptr);
  EXPECT_THAT([] { read(stored("torchtune_qat/trained.pt"), {.qat_group_size = 256}); },
              Refuses("groups of 256 divide none"));
}

TEST(Import, TakesAnyMixOfQuantizedAndFloatLayers) {
  const TensorMap quantized = read_pytorch_file(stored("executorch/checkpoint.pth"));
  const TensorMap golden = read_safetensors(stored("executorch/golden.safetensors")).tensors;
  for (const auto& [theirs, ours] : std::map<std::string, std::string>{
           {"output", "lm_head"}, {"tok_embeddings", "model.embed_tokens"}}) {
    const fs::path folder = patched("executorch", "params.json", "{}");
    TensorMap tensors = quantized;
    tensors.erase(theirs + ".scales");
    write_safetensors(folder / "consolidated.safetensors", {tensors});
    EXPECT_THAT([&] { read(folder); }, Refuses(ours + ".weight is i8"));
    tensors[theirs + ".weight"] = golden.at(ours + ".weight");
    write_safetensors(folder / "consolidated.safetensors", {tensors});
    const ModelData model = read(folder);
    EXPECT_NE(model.parameters.at(ours + ".weight").dense(), nullptr);
    EXPECT_FALSE(model.activations.contains(ours));
    EXPECT_GT(model.quantized_share(), 0.8);
  }
}

TEST(Import, ReadsFloatFoldersAsTheRuntimeDoes) {
  for (const std::string& name : tiny_models()) {
    const ModelData expected = runtime::Model::open("testdata/" + name).data();
    const ModelData model = read("testdata/" + name);
    EXPECT_EQ(model.info.spec, expected.info.spec);
    EXPECT_EQ(model.info.tokenizer_json, expected.info.tokenizer_json);
    for (const auto& [key, weight] : expected.parameters)
      EXPECT_TRUE(Identical(*model.parameters.at(key).dense(), *weight.dense())) << key;
  }
}

TEST(Import, TakesTheConfigurationAndTokenizerFromElsewhere) {
  const fs::path folder = scratch_folder();
  const fs::path lone = folder / "MODEL.PTH";
  write_file(lone, read_file(stored("executorch/checkpoint.pth")));
  EXPECT_THAT([&] { read(lone); }, FailsWith(ErrorCode::kNotFound, "--config"));
  Options options = {.config = stored("executorch/params.json")};
  EXPECT_EQ(read(lone, options).info.tokenizer_json, "");
  write_file(folder / "generation_config.json", R"({"eos_token_id": [7, 9]})");
  EXPECT_THAT(read(lone, options).info.generation.stop_tokens, ::testing::ElementsAre(7, 9));
  options.tokenizer = "testdata/tiny_llama/tokenizer.json";
  EXPECT_THAT([&] { read(lone, options); }, Refuses("300 tokens, and the model only 48"));

  runtime::ModelInfo info = {.spec = {.vocabulary = 300}};
  adopt_tokenizer(*options.tokenizer, info);
  EXPECT_EQ(info.tokenizer_json, read_file(*options.tokenizer));
  EXPECT_THAT(info.generation.stop_tokens, ::testing::ElementsAre(0));
}

TEST(Import, MetasScalingIsThatOfLlama31UnlessItSaysOtherwise) {
  const RopeScaling plain = read(stored("meta_slices")).info.spec.main_rope().value().scaling;
  EXPECT_EQ(plain, (RopeScaling{RopeScaling::Kind::kLlama3, 8, 8192, 1, 4}));
  EXPECT_EQ(read(patched("meta_slices", "params.json", R"({"rope_scale_factor": 32})"))
                .info.spec.main_rope()
                .value()
                .scaling.factor,
            32);
}

TEST(Import, RefusesByNameWhatItCannotRun) {
  using Refusals = std::vector<std::pair<const char*, std::string>>;
  for (const auto& [patch, message] :
       Refusals{{R"({"moe": {"num_experts": 8}})", "params.json: the key moe"},
                {R"({"n_heads": null})", "n_heads is missing"},
                {R"({"multiple_of": 0})", "multiple_of cannot be 0"},
                {R"({"multiple_of": 128})", "model.layers.0.mlp.gate_proj"},
                {R"({"n_layers": 2})", "model.layers.1.input_layernorm.weight is missing"}}) {
    EXPECT_THAT([&] { read(patched("executorch", "params.json", patch)); }, Refuses(message));
  }
  for (const auto& [patch, message] : Refusals{
           {R"({"quant_method": "hqq"})", "quantized with hqq"},
           {R"({"transform_config": {"config_groups": {}}})", "transform_config"},
           {R"({"sparsity_config": {"format": "sparse-24-bitmask"}})", "sparse-24-bitmask"},
           {R"({"ignore": ["re:.*q_proj"]})", "q_proj: it has scales, but no group"},
           {R"({"config_groups": {"group_0": {"weights": {"num_bits": 3}}}})", "'int3'"},
           {R"({"config_groups": {"group_0": {"weights": {"group_size": 16}}}})", "not 16"},
           {R"({"config_groups": {"group_0": {"weights": {"group_size": 64}}}})", "its scales"},
           {R"({"config_groups": {"group_0": {"weights": {"group_size": 1e300}}}})",
            "group_size: expected a whole number"},
           {R"({"config_groups": {"group_0": {"weights": {"num_bits": 8}}}})", "its codes"},
           {R"({"config_groups": {"group_0": {"weights": {"symmetric": false}}}})", "zero_point"},
           {R"({"config_groups": {"group_0": {"weights":
                {"type": "float", "num_bits": 8, "scale_dtype": "torch.uint8"}}}})",
            "MXFP8 is not supported"},
           {R"({"config_groups": {"group_0": {"input_activations":
                {"type": "float", "num_bits": 4, "group_size": 32, "dynamic": true}}}})",
            "input_activations: MXFP4 is supported only for weights"},
           {R"({"config_groups": {"group_0": {"input_activations": {"dynamic": true}}}})",
            "dynamic scales are not supported for int8/tensor"}}) {
    const std::string whole = format(R"({{"quantization_config": {}}})", patch);
    EXPECT_THAT([&] { read(patched("compressed_w4a16", "config.json", whole.c_str())); },
                Refuses(message));
  }
}

TEST(Import, SaysWhichFileItCannotUse) {
  EXPECT_THAT([] { read(stored("torchtune_qat")); }, Refuses("model-8da4w.pt and trained.pt"));
  EXPECT_THAT(
      [] {
        read(patched("torchao_qat", "pytorch_model.bin.index.json",
                     R"({"weight_map": {"x": "../other.bin"}})"));
      },
      Refuses("../other.bin lies outside the folder"));
  const fs::path folder = patched("meta_slices", "params.json", "{}");
  fs::remove(folder / "consolidated.01.pth");
  EXPECT_THAT([&] { read(folder); }, Refuses("the configuration calls for"));
}

}  // namespace
}  // namespace ingot::importing
