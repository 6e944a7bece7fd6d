#include "core/quant/grids.h"
#include "runtime/interchange/export/gguf_testing.h"

namespace ingot::exporting {
namespace {

using namespace ingot::testing;
using runtime::ModelData;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::FloatEq;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pointwise;

const std::string kUp = "model.layers.1.mlp.up_proj";

// Takes rows in llama.cpp's order for a Llama back to Hugging Face's.
std::vector<float> halves_apart(const GgufReader::Entry& tensor, int64_t head_size) {
  const int64_t columns = tensor.extents.size() == 2 ? tensor.extents[0] : 1;
  std::vector<float> values;
  for (int64_t head = 0; head < tensor.extents.back(); head += head_size) {
    for (const int64_t parity : {0, 1}) {
      for (int64_t row = head + parity; row < head + head_size; row += 2)
        std::copy_n(&tensor.values[row * columns], columns, std::back_inserter(values));
    }
  }
  return values;
}

// The tiny delta net's value heads, which end each run of `length` values, as llama.cpp orders
// them.
std::vector<float> heads_in_turn(std::vector<float> values, int64_t length, int64_t head) {
  for (auto end = values.begin(); end != values.end();) {
    end += length;
    std::swap_ranges(end - 3 * head, end - 2 * head, end - 2 * head);
  }
  return values;
}

void expect_delta_net_values(const GgufReader& file, const ModelData& model,
                             const std::string& name) {
  const std::map<std::string, std::pair<std::string, int64_t>> tensors = {
      {"in_proj_qkv.weight", {"attn_qkv.weight", 32}},
      {"in_proj_z.weight", {"attn_gate.weight", 32}},
      {"in_proj_b.weight", {"ssm_beta.weight", 1}},
      {"in_proj_a.weight", {"ssm_alpha.weight", 1}},
      {"conv1d.weight", {"ssm_conv1d.weight", 32}},
      {"decay.weight", {"ssm_a", 1}},
      {"decay.bias", {"ssm_dt.bias", 1}},
      {"norm.weight", {"ssm_norm.weight", 0}},
      {"out_proj.weight", {"ssm_out.weight", 32}}};
  const auto& [theirs, head] = tensors.at(name.substr(std::ssize("model.layers.0.linear_attn")));
  std::vector<float> expected = values_of(model, name);
  const int64_t columns = model.parameters.at(name).columns();
  expected = theirs == "ssm_out.weight"
                 ? heads_in_turn(expected, columns, head)
                 : heads_in_turn(expected, std::ssize(expected), head * columns);
  for (float& value : expected) value = theirs == "ssm_a" ? -std::exp(value) : value;
  EXPECT_THAT(file.tensors.at(format("blk.{}.{}", name.at(13), theirs)).values,
              Pointwise(FloatEq(), expected))
      << name;
}

void expect_same_values(const GgufReader& file, const ModelData& model) {
  const std::string architecture = file.keys["general.architecture"];
  const std::vector<std::pair<std::string, std::string>> names = {
      {"model.embed_tokens_per_layer", "per_layer_token_embd"},
      {"model.embed_tokens", "token_embd"},
      {"model.embed_positions", "position_embd"},
      {"model.norm", architecture == "lfm2" ? "token_embd_norm" : "output_norm"},
      {"lm_head", "output"},
      {"model.layers", "blk"},
      {"input_layernorm", "attn_norm"},
      {"post_attention_layernorm", architecture == "qwen35" ? "post_attention_norm" : "ffn_norm"},
      {"conv.output_norm", "post_attention_norm"},
      {"self_attn.g_proj", "attn_gate"},
      {"self_attn.output_norm", "post_attention_norm"},
      {"mlp.output_norm", "post_ffw_norm"},
      {"self_attn.o_", "attn_output"},
      {"self_attn.", "attn_"},
      {"mlp.", "ffn_"},
      {"_proj", ""},
      {"proj", ""},
      {".conv.in.", ".shortconv.in_proj."},
      {".conv.out.", ".shortconv.out_proj."},
      {".conv.conv.", ".shortconv.conv."}};
  // Gemma 4's, which those rules would garble.
  const std::vector<std::pair<std::string, std::string>> input_names = {
      {"model.per_layer_model_projection", "per_layer_model_proj"},
      {"model.per_layer_projection_norm", "per_layer_proj_norm"},
      {"post_per_layer_input_norm", "post_norm"},
      {"per_layer_input_gate", "inp_gate"},
      {"per_layer_projection", "proj"},
      {"layer_scalar", "layer_output_scale"},
      {"model.layers", "blk"}};
  for (const auto& [name, weight] : model.parameters) {
    if (name.find(".linear_attn.") != std::string::npos) {
      expect_delta_net_values(file, model, name);
      continue;
    }
    std::string theirs = name;
    const bool is_of_inputs = name.find("layer_") != std::string::npos;
    for (const auto& [from, to] : is_of_inputs ? input_names : names) {
      if (const size_t at = theirs.find(from); at != std::string::npos)
        theirs.replace(at, from.size(), to);
    }
    const std::vector<float> expected = values_of(model, name);
    const size_t start = theirs.find('.', 4) + 1;
    const std::string layer = theirs.substr(start, theirs.rfind('.') - start);
    const bool is_qk = layer == "attn_q" || layer == "attn_k";
    const bool in_qkv =
        (is_qk || layer == "attn_v") && (architecture == "gpt2" || architecture == "phi3");
    const bool in_up = (layer == "ffn_gate" || layer == "ffn_up") && architecture == "phi3";
    if (in_qkv || in_up) theirs.replace(start, layer.size(), in_qkv ? "attn_qkv" : "ffn_up");
    const GgufReader::Entry& tensor = file.tensors.at(theirs);
    std::vector<float> actual = tensor.values;
    if (in_qkv || in_up) {
      // Keys and values have the same size, and come last.
      const size_t below = layer == "attn_k" ? expected.size() : 0;
      const size_t first =
          layer == "attn_q" || layer == "ffn_gate" ? 0 : actual.size() - below - expected.size();
      actual.assign(&tensor.values[first], &tensor.values[first] + expected.size());
    } else {
      EXPECT_EQ(tensor.extents.back(), weight.rows()) << name;
      if (is_qk && !architecture.starts_with("qwen") && !architecture.starts_with("lfm") &&
          !architecture.starts_with("gemma"))
        actual = halves_apart(tensor,
                              model.info.spec.mixers<runtime::AttentionSpec>().front()->head_size);
    }
    EXPECT_TRUE(actual == expected) << name;
    if (weight.shape().size() == 1) {
      EXPECT_EQ(tensor.type, 0) << name;
    }
  }
}

TEST_F(Gguf, EveryFamilyKeepsItsValues) {
  for (const std::string& name : tiny_models()) {
    SCOPED_TRACE(name);
    const ModelData wide = wide_model(name);
    for (const ModelData& model : {tiny_model(name), wide.with_float_type(DType::kF16),
                                   rounded(wide, "w4a8"), rounded(wide, "mxfp4")}) {
      expect_same_values(exported(model), model);
    }
  }
}

TEST_F(Gguf, LlamasBiasesMoveWithTheirRows) {
  ModelData model = tiny_model("tiny_llama");
  for (auto* attention : model.info.spec.mixers<runtime::AttentionSpec>())
    attention->qkv_bias = attention->output_bias = true;
  model = refilled(model);
  expect_same_values(exported(model), model);
}

// ggml's quantizer would give each of these blocks another scale, since no code reaches -8.
TEST_F(Gguf, TrainedScalesOfEitherSignAreNotFittedAgain) {
  for (const float scale : {0.0625f, -0.0625f}) {
    ModelData model = tiny_model("tiny_llama");
    Tensor codes = Tensor::empty(DType::kI8, {96, 64});
    for (int64_t i = 0; i < codes.size(); ++i)
      codes.data<int8_t>()[i] = static_cast<int8_t>(i % 9 - 3);
    model.parameters[kUp + ".weight"] = pack_codes(grids::kQ4, codes, scale);
    const GgufReader::Entry tensor = exported(model).tensors.at("blk.1.ffn_up.weight");
    EXPECT_EQ(tensor.type, 2);
    for (int64_t i = 0; i < codes.size(); ++i)
      ASSERT_EQ(tensor.values[i], static_cast<float>(i % 9 - 3) * scale);
  }
}

TEST_F(Gguf, TheDefaultSchemeNeedsNoNote) {
  const GgufReader file = exported(rounded(tiny_model("tiny_llama"), "w4a8"));
  EXPECT_THAT(notes_, IsEmpty());
  EXPECT_EQ(file.tensors.at("token_embd.weight").type, 8);
  EXPECT_FALSE(file.tensors.contains("output.weight"));
  const Json expected = {
      {"general.architecture", "llama"},    {"general.file_type", 2},
      {"general.quantization_version", 2},  {"llama.context_length", 128},
      {"llama.embedding_length", 64},       {"llama.block_count", 2},
      {"llama.feed_forward_length", 96},    {"llama.attention.head_count", 4},
      {"llama.attention.head_count_kv", 2}, {"llama.attention.key_length", 16},
      {"llama.attention.value_length", 16}, {"llama.attention.layer_norm_rms_epsilon", 1e-5f},
      {"llama.rope.dimension_count", 16},   {"llama.rope.freq_base", 50000},
      {"general.sampling.temp", 0}};
  for (const auto& [key, value] : expected.items()) EXPECT_EQ(file.keys.at(key), value) << key;
}

TEST_F(Gguf, LargerGroupsRepeatTheirScale) {
  for (const int size : {64, 128, kPerRow}) {
    ModelData model = wide_model("tiny_qwen3");
    QuantSpec grid = grids::kQ4;
    grid.group_size = size;
    pack(model, "model.layers.0.mlp.down_proj.weight", grid);
    expect_same_values(exported(model), model);
    EXPECT_THAT(notes_, ElementsAre(HasSubstr("inputs are float here, and int8/32 there")));
  }
}

// Its down projections have rows of two super-groups.
ModelData model_for_super_groups() {
  ModelData model = wide_model("tiny_llama");
  for (auto* mlp : model.info.spec.mixers<runtime::MlpSpec>()) mlp->width = 512;
  return refilled(model);
}

const std::string kDown = "model.layers.1.mlp.down_proj.weight";

TEST_F(Gguf, EachOfItsTypesKeepsItsValues) {
  using namespace grids;
  const std::vector<std::tuple<QuantSpec, int, int64_t>> cases = {
      {kQ4Min, 3, 160}, {kQ5, 6, 176},   {kQ5Min, 7, 192}, {kQ2K, 10, 84},    {kQ3K, 11, 110},
      {kQ4K, 12, 144},  {kQ5K, 13, 176}, {kQ6K, 14, 210},  {kIq4Nl, 20, 144}, {kIq4Xs, 23, 136}};
  const ModelData floats = model_for_super_groups();
  for (const auto& [grid, id, bytes_of_256] : cases) {
    SCOPED_TRACE(to_string(grid));
    ModelData model = floats;
    pack(model, kDown, grid);
    const GgufReader::Entry tensor = exported(model).tensors.at("blk.1.ffn_down.weight");
    EXPECT_EQ(tensor.type, id);
    EXPECT_TRUE(tensor.values == values_of(model, kDown));
    EXPECT_EQ(gguf_matrix_bytes(grid, 128, 512), bytes_of_256 * 256);
    EXPECT_EQ(gguf_matrix_bytes(grid, 128, 576).has_value(), grid.scale_bits == 0);
  }
}

TEST_F(Gguf, RefusesOtherGridsOfFewBits) {
  using namespace grids;
  for (const QuantSpec& grid : {signed_blocks(kInt3), affine_blocks(kInt8), signed_blocks(kNl4),
                                byte_scaled(kInt4), byte_scaled(kInt6), byte_scaled(kIq4)}) {
    ModelData model = model_for_super_groups();
    pack(model, kDown, grid);
    expect_refusal(model, to_string(grid) + " weights exactly");
    expect_refusal(model, "--for gguf");
    EXPECT_EQ(gguf_matrix_bytes(grid, 128, 512), std::nullopt);
  }
  ModelData narrow = wide_model("tiny_llama");
  pack(narrow, kDown, kQ4K);
  expect_refusal(narrow, "a row of 192 values is not made of blocks of 256");
  EXPECT_EQ(gguf_matrix_bytes(kTorchaoInt4, 128, 512), std::nullopt);
}

TEST_F(Gguf, AMixIsNamedAfterMostOfItsWeights) {
  ModelData model = wide_model("tiny_llama");
  model.info.spec.width = 256;
  model = refilled(model);
  for (const runtime::LayerSpec& layer : runtime::layers_of(model.info.spec)) {
    if (layer.kind == runtime::LayerKind::kLinear)
      pack(model, layer.weight_name, layer.shape[1] == 256 ? grids::kQ4K : grids::kIq4Nl);
  }
  EXPECT_EQ(exported(model).keys["general.file_type"], 14);
  EXPECT_THAT(notes_, Contains(HasSubstr("int8/256 there")));
  model.parameters[kUp + ".weight"] = random_tensor({192, 256}, 1);
  pack(model, kUp + ".weight", grids::kQ6K);
  EXPECT_EQ(exported(model).keys["general.file_type"], 15);
}

TEST_F(Gguf, ItsSizeNeedsNoValues) {
  ModelData model = model_for_super_groups();
  const int64_t in_floats = gguf_size(model);
  model.parameters[kDown] = PackedMatrix::empty(grids::kQ3K, 128, 512, nullptr);
  Tensor values = *model.parameters.at("model.layers.0.self_attn.v_proj.weight").dense();
  values.data()[0] = 1e30f;
  EXPECT_EQ(gguf_size(model), in_floats - int64_t{128} * 512 * 4 + int64_t{128} * 2 * 110);
}

TEST_F(Gguf, F32ScalesGoOnlyIfEachIsAnF16) {
  ModelData model = tiny_model("tiny_llama");
  Tensor codes = Tensor::zeros(DType::kI8, {96, 64});
  const auto give_scale = [&](float scale) {
    model.parameters[kUp + ".weight"] = pack_codes(grids::kTorchaoInt4, codes, scale);
  };
  give_scale(grids::kTorchaoInt4.smallest_scale);
  expect_same_values(exported(model), model);
  codes.row<int8_t>(95)[63] = 7;
  give_scale(0.375f);
  expect_same_values(exported(model), model);
  std::filesystem::remove(file_);
  give_scale(0.1f);
  expect_refusal(model, kUp + ": GGUF cannot hold these int4/32 weights exactly");
}

TEST_F(Gguf, Nvfp4HasItsTensorScaleBesideIt) {
  const ModelData model = rounded(wide_model("tiny_qwen3"), "fp4");
  const GgufReader file = exported(model);
  std::vector<float> values = file.tensors.at("blk.1.ffn_up.weight").values;
  for (float& value : values) value *= file.tensors.at("blk.1.ffn_up.scale").values.at(0);
  EXPECT_THAT(values, Pointwise(FloatEq(), values_of(model, kUp + ".weight")));
  EXPECT_THAT(notes_, ElementsAre(HasSubstr("inputs are nvfp4 here")));
}

TEST_F(Gguf, RefusesWhatItCannotHoldAndNamesTheNearest) {
  const ModelData model = wide_model("tiny_llama");
  expect_refusal(rounded(model, "8da4w"), "the nearest that it holds is --scheme w4a8");
  expect_refusal(rounded(model, "int4"), "--scheme w4a8 --group-size 128");
  expect_refusal(rounded(model, "int4wo"), "offsets");
  expect_refusal(rounded(model, "w4a8_awq"), "no fp8 type");
  expect_refusal(rounded(model, "fp8"), "model.layers.0.self_attn.q_proj: GGUF cannot hold");
  expect_refusal(rounded(model, "int8dq"), "int8/32");
  expect_refusal(rounded(tiny_model("tiny_gpt2"), "w4a8"), "rows of 72 values");
  expect_refusal(rounded(tiny_model("tiny_llama"), "fp4"), "blocks of 64");
  expect_refusal(rounded(wide_model("tiny_qwen2"), "fp4"), "the nearest that GGUF holds is mxfp4");

  ModelData smoothed = rounded(model, "w4a8");
  smoothed.parameters[kUp + ".input_scales"] = random_tensor({128}, 1);
  expect_refusal(smoothed, kUp + ": GGUF has no place for the input scales");
  ModelData mixed = wide_model("tiny_gpt2");
  pack(mixed, "model.layers.0.self_attn.k_proj.weight", grids::kQ8);
  expect_refusal(mixed, "give them all one grid");
}

TEST_F(Gguf, RefusesWhatTheGraphWouldIgnore) {
  ModelData model = tiny_model("tiny_qwen2");
  for (auto* attention : model.info.spec.mixers<runtime::AttentionSpec>())
    attention->rope = tiny_model("tiny_llama3").info.spec.main_rope();
  expect_refusal(model, "llama.cpp's qwen2 has no llama3 RoPE scaling");
  const auto mlps = model.info.spec.mixers<runtime::MlpSpec>();
  for (const Activation gelu : {Activation::kGelu, Activation::kGeluTanh}) {
    for (auto* mlp : mlps) mlp->activation = gelu;
    expect_refusal(model, "GELU");
  }
  mlps.back()->gated = false;
  expect_refusal(refilled(model), "no other runtime has a graph");
}

TEST_F(Gguf, RefusesBlocksWithoutRopeThatLlamaCppWouldRotate) {
  ModelData model = tiny_model("tiny_smollm3");
  model.info.spec.mixers<runtime::AttentionSpec>()[1]->rope.reset();
  expect_refusal(model, "no_rope_layers");
}

TEST_F(Gguf, CarriesGranitesScalars) {
  const Json keys = exported(tiny_model("tiny_granite")).keys;
  EXPECT_EQ(keys["granite.embedding_scale"], 3);
  EXPECT_EQ(keys["granite.attention.scale"], 0.25);
  EXPECT_EQ(keys["granite.residual_scale"], 0.75);
  EXPECT_EQ(keys["granite.logit_scale"], 1.5);
}

TEST_F(Gguf, CarriesEachRopeScaling) {
  const std::vector<float> divisors =
      exported(tiny_model("tiny_llama3")).tensors.at("rope_freqs.weight").values;
  EXPECT_EQ(divisors.size(), 8);
  EXPECT_EQ(divisors.front(), 1);
  EXPECT_EQ(divisors.back(), 4);

  const Json linear = exported(tiny_model("tiny_mistral")).keys;
  EXPECT_EQ(linear["llama.rope.scaling.type"], "linear");
  EXPECT_EQ(linear["llama.rope.scaling.factor"], 2);
  EXPECT_EQ(linear["llama.context_length"], 7);
  EXPECT_THAT(notes_, ElementsAre(HasSubstr("The context length is 7")));
  EXPECT_EQ(linear["general.sampling.penalty_last_n"], 7);
  EXPECT_EQ(linear["general.sampling.sequence"], "penalties;temperature;top_k;top_p;min_p;typ_p");

  ModelData model = tiny_model("tiny_qwen3");
  model.info.kv_types = {DType::kI8};
  const Json yarn = exported(model).keys;
  EXPECT_EQ(yarn["qwen3.rope.scaling.type"], "yarn");
  EXPECT_EQ(yarn["qwen3.rope.scaling.original_context_length"], 32);
  EXPECT_EQ(yarn["qwen3.rope.scaling.attn_factor"], 1);
  EXPECT_THAT(notes_, ElementsAre(HasSubstr("KV cache")));
  for (auto* attention : model.info.spec.mixers<runtime::AttentionSpec>())
    attention->rope.value().scaling.fast_turns = 16;
  std::filesystem::remove(file_);
  expect_refusal(model, "YaRN's betas");
}

TEST_F(Gguf, MovesCodesOfMinus128AndSaysSo) {
  ModelData model = wide_model("tiny_llama");
  Tensor codes = Tensor::zeros(DType::kI8, {192, 128});
  std::ranges::copy(std::vector<int8_t>{-128, -127, 127, -128}, codes.row<int8_t>(3));
  model.parameters[kUp + ".weight"] = pack_codes(grids::kQ8, codes, 1);
  const std::vector<float> values = exported(model).tensors.at("blk.1.ffn_up.weight").values;
  EXPECT_THAT(std::vector(values.begin() + 384, values.begin() + 388),
              ElementsAre(-127, -127, 127, -127));
  EXPECT_THAT(notes_, Contains(HasSubstr("2 codes of -128 became -127")));
}

TEST_F(Gguf, Nf4IsRefused) {
  ModelData model = wide_model("tiny_llama");
  pack(model, "model.layers.0.mlp.up_proj.weight", grids::symmetric(NumberFormat::kNf4, 32));
  expect_refusal(model, "nf4/32 weights exactly: it has no type with their values");
}

TEST_F(Gguf, AnInterruptLeavesTheEarlierFile) {
  write_file(file_, "earlier");
  const Progress stop = [](int64_t, int64_t) { fail(ErrorCode::kCancelled, "stop"); };
  EXPECT_THAT([&] { write_gguf(file_, tiny_model("tiny_llama"), stop); },
              FailsWith(ErrorCode::kCancelled, "stop"));
  EXPECT_EQ(read_file(file_), "earlier");
  std::filesystem::remove(file_);
  EXPECT_TRUE(std::filesystem::is_empty(file_.parent_path()));
}

}  // namespace
}  // namespace ingot::exporting
