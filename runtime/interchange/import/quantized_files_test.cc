// The models of llama.cpp, GPTQ, AWQ and MLX.

#include <array>

#include "core/io/json.h"
#include "core/quant/grids.h"
#include "runtime/interchange/import/quantized_files_testing.h"
#include "runtime/session.h"

namespace ingot::importing {
namespace {

using namespace ingot::testing;
using runtime::ModelData;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

void expect_logits_of(const std::string& name, const ModelData& model, double tolerance) {
  const TensorMap golden = read_safetensors(stored(name) / "golden.safetensors").tensors;
  runtime::Session session{runtime::Model(model.with_float_type(DType::kF32))};
  EXPECT_TRUE(Near(session.feed_all(golden.at("tokens").values<int32_t>()), golden.at("logits"), 0,
                   tolerance));
}

TEST_F(QuantizedFiles, ValuesAndLogitsAreThoseOfEachToolsOwnReader) {
  for (const std::string name :
       {"gguf/model-00001-of-00002.gguf", "gptq/", "gptq_v2/", "awq/", "mlx/"}) {
    SCOPED_TRACE(name);
    const std::string tool = fs::path(name).parent_path();
    runtime::Model(read(stored(name))).save(folder_ / "model.ingot");
    EXPECT_THAT(notes_, ElementsAre(HasSubstr("round their inputs to int8/32")));
    ModelData model = runtime::Model::open(folder_ / "model.ingot").data();
    expect_values_of(tool, model);
    expect_logits_of(tool, model, 0.05);
    model.activations.clear();
    model.info.kv_types = {DType::kF32};
    expect_logits_of(tool, model, 1e-5);
  }
}

TEST_F(QuantizedFiles, EachLayerTakesTheSmallestGridThatHoldsIt) {
  EXPECT_EQ(grid_of(read(stored("gptq")), kBlock + "mlp.down_proj"), "int4/64/min f32");
  EXPECT_EQ(grid_of(read(stored("gptq_v2")), kBlock + "self_attn.k_proj"), "int3/32 f16");
  const ModelData mlx = read(stored("mlx"));
  EXPECT_EQ(grid_of(mlx, "model.embed_tokens"), "int6/row/min f16");
  EXPECT_EQ(grid_of(mlx, kBlock + "mlp.up_proj"), "float");
  EXPECT_TRUE(mlx.activations.contains("lm_head"));
  EXPECT_FALSE(mlx.activations.contains(kBlock + "mlp.up_proj"));
}

TEST_F(QuantizedFiles, StackedAndRenamedLayersKeepTheirCodesThroughCompressedTensors) {
  const fs::path folder = scratch_folder() / "export";
  for (const char* name : {"tiny_gemma3", "tiny_gemma4", "tiny_granite4", "tiny_lfm2", "tiny_lfm3",
                           "tiny_phi3", "tiny_qwen35"}) {
    for (const char* preset : {"w4a8", "int8", "fp8", "mxfp4"}) {
      const ModelData model = rounded(wide_model(name), preset);
      exporting::write_compressed_tensors(folder, model, {}, exporting::Target::kTransformers);
      const ModelData back = read(folder);
      for (const runtime::LayerSpec& layer : runtime::layers_of(model.info.spec)) {
        if (layer.kind != runtime::LayerKind::kLinear) continue;
        EXPECT_NE(back.parameters.at(layer.weight_name).packed(), nullptr);
        EXPECT_TRUE(values_of(back, layer.weight_name) == values_of(model, layer.weight_name))
            << name << " " << preset << " " << layer.name;
      }
    }
  }
  ModelData unlike = wide_model("tiny_phi3");
  pack(unlike, kBlock + "self_attn.k_proj.weight", grids::kQ4);
  EXPECT_THAT([&] { exporting::write_compressed_tensors(folder, unlike); },
              Refuses("qkv_proj, but their grids differ"));
}

TEST_F(QuantizedFiles, StackedMatricesMayComeAsTheirParts) {
  const ModelData model = tiny_model("tiny_granite4");
  const fs::path folder = scratch_folder();
  write_file(folder / "config.json", read_file("testdata/tiny_granite4/config.json"));
  TensorMap tensors;
  for (const auto& [name, weight] : model.parameters) tensors[name] = *weight.dense();
  write_safetensors(folder / "model.safetensors", {tensors});
  const std::string name = kBlock + "mlp.up_proj.weight";
  EXPECT_TRUE(values_of(read(folder), name) == values_of(model, name));
}

TEST_F(QuantizedFiles, Phi3sMarkersSwallowTheWhiteSpaceAfterThem) {
  ModelData model = tiny_model("tiny_phi3");
  model.info.tokenizer_json = read_file("testdata/tokenizers/mistral.json");
  model.info.spec.vocabulary = 2048;
  const runtime::Model back(through_gguf(refilled(model)));
  EXPECT_EQ(back.tokenizer().encode("[INST]\nHi"), back.tokenizer().encode("[INST]Hi"));
  EXPECT_NE(back.tokenizer().encode("<s>\nHi"), back.tokenizer().encode("<s>Hi"));
}

TEST_F(QuantizedFiles, OfAMultimodalCheckpointTheLanguageModelIsRead) {
  for (const auto& [name, wrapper] :
       {std::pair("tiny_gemma3", "gemma3"), {"tiny_ministral3", "mistral3"}}) {
    const fs::path source = fs::path("testdata") / name;
    for (const bool is_older : {false, true}) {
      const fs::path folder = scratch_folder();
      const Json config = {{"model_type", wrapper},
                           {"architectures", {"SomeForConditionalGeneration"}},
                           {"eos_token_id", 7},
                           {"text_config", parse_json_object(read_file(source / "config.json"))}};
      write_file(folder / "config.json", config.dump());
      TensorMap tensors = {
          {"vision_tower.encoder.layers.0.mlp.fc1.weight", random_tensor({2, 2}, 1)},
          {"model.multi_modal_projector.norm.weight", random_tensor({2}, 2)}};
      for (const auto& [key, tensor] : read_safetensors(source / "model.safetensors").tensors) {
        tensors[is_older                    ? "language_model." + key
                : key.starts_with("model.") ? "model.language_model." + key.substr(6)
                                            : key] = tensor;
      }
      write_safetensors(folder / "model.safetensors", {tensors});
      const ModelData expected = tiny_model(name);
      for (const ModelData& model : {read(folder), runtime::read_hugging_face_folder(folder)}) {
        EXPECT_EQ(model.info.spec, expected.info.spec);
        EXPECT_THAT(model.info.generation.stop_tokens, ElementsAre(7));
        for (const auto& [key, weight] : expected.parameters)
          EXPECT_TRUE(values_of(model, key) == values_of(expected, key)) << key;
      }
      EXPECT_THAT(notes_, ElementsAre(HasSubstr("takes no images")));
    }
  }
}

TEST_F(QuantizedFiles, ActOrderIsRefusedByName) {
  change_tensors("gptq", [](TensorMap& tensors) {
    std::ranges::reverse(tensors.at(kBlock + "mlp.down_proj.g_idx").values<int32_t>());
  });
  EXPECT_THAT([&] { read(folder_); }, Refuses("down_proj: it was quantized with GPTQ's act-order"));
  Json config = parse_json_object(read_file(folder_ / "config.json"));
  check_config(folder_ / "config.json");
  config["quantization_config"]["desc_act"] = true;
  write_file(folder_ / "config.json", config.dump());
  EXPECT_THAT([&] { check_config(folder_ / "config.json"); }, Refuses("act-order"));
  config["quantization_config"].erase("static_groups");
  config["quantization_config"]["meta"] = {{"static_groups", true}};
  write_file(folder_ / "config.json", config.dump());
  EXPECT_NO_THROW(check_config(folder_ / "config.json"));
}

TEST_F(QuantizedFiles, GptqsFirstFormatStoresAZeroPointOf0AsAllOnes) {
  change_tensors("gptq", [](TensorMap& tensors) {
    tensors.at(kBlock + "mlp.up_proj.qzeros").data<int32_t>()[0] |= 0xF;
    tensors.at(kBlock + "mlp.up_proj.qweight").data<int32_t>()[0] &= ~0xF;
  });
  EXPECT_EQ(values_of(read(folder_), kBlock + "mlp.up_proj.weight")[0], 0);
  EXPECT_THAT(notes_, Contains(HasSubstr("zero points are 0")));
}

TEST_F(QuantizedFiles, GptqModelsZeroPointOf0GivesBackWhatItBorrowed) {
  // The first two rows get the zero points 0 and 5, and each has its own as its first code.
  change_tensors("gptq", [](TensorMap& tensors) {
    tensors.at(kBlock + "mlp.up_proj.qzeros").data<int32_t>()[0] = 0x77777750 - 0x11111111;
    std::ranges::copy(std::array{0, 5}, tensors.at(kBlock + "mlp.up_proj.qweight").data<int32_t>());
  });
  Json config = parse_json_object(read_file(folder_ / "config.json"));
  config["quantization_config"]["meta"] = {{"quantizer", {"optimum:1.24.0", "gptqmodel:2.2.0"}}};
  write_file(folder_ / "config.json", config.dump());
  const ModelData model = read(folder_);
  const std::vector<float> values = values_of(model, kBlock + "mlp.up_proj.weight");
  EXPECT_EQ(values[0], 0);
  EXPECT_EQ(values[model.info.spec.width], 0);
  EXPECT_THAT(notes_, ::testing::Not(Contains(HasSubstr("zero points are 0"))));
}

TEST_F(QuantizedFiles, GptqModel7StoresZeroPointsOfThreeBitsAsAutoGptqDoes) {
  const std::string name = kBlock + "self_attn.k_proj.weight";
  const auto read_as = [&](const char* quantizer) {
    copy("gptq");
    Json config = parse_json_object(read_file(folder_ / "config.json"));
    config["quantization_config"]["meta"] = {{"quantizer", Json::array({quantizer})}};
    write_file(folder_ / "config.json", config.dump());
    return values_of(read(folder_), name);
  };
  const std::vector<float> expected = values_of(read(stored("gptq")), name);
  EXPECT_EQ(read_as("gptqmodel:7.7.0"), expected);
  EXPECT_NE(read_as("gptqmodel:2.2.0"), expected);
}

TEST_F(QuantizedFiles, GptqsFiveBitsAreRefusedByName) {
  change_tensors("gptq", [](TensorMap& tensors) {
    tensors.at(kBlock + "mlp.up_proj.qweight") = Tensor::zeros(DType::kI32, {2 * 5, 96});
  });
  EXPECT_THAT([&] { read(folder_); }, Refuses("GPTQ's planes of 5 bits"));
}

TEST_F(QuantizedFiles, OlderModelsKeepTheirSettingsApart) {
  for (const auto& [name, file] :
       {std::pair("gptq", "quantize_config.json"), {"awq", "quant_config.json"}}) {
    copy(name);
    Json config = parse_json_object(read_file(folder_ / "config.json"));
    write_file(folder_ / file, config["quantization_config"].dump());
    config.erase("quantization_config");
    write_file(folder_ / "config.json", config.dump());
    expect_values_of(name, read(folder_));
    fs::remove(folder_ / file);
  }
}

}  // namespace
}  // namespace ingot::importing
