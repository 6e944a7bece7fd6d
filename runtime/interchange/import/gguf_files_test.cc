// GGUF files, most of them our own exports.

#include <array>

#include "core/io/json.h"
#include "core/quant/grids.h"
#include "runtime/interchange/export/gguf_file.h"
#include "runtime/interchange/gguf/contents.h"
#include "runtime/interchange/import/quantized_files_testing.h"
#include "runtime/session.h"

namespace ingot::importing {
namespace {

using namespace ingot::testing;
using runtime::ModelData;
using ::testing::Contains;
using ::testing::ElementsAre;

TEST_F(QuantizedFiles, GgufGoesOutAgainWithTheSameBytes) {
  const fs::path theirs = stored("gguf/model-00002-of-00002.gguf");
  expect_values_of("gguf", through_gguf(read(theirs)));
  const gguf::Contents ours = gguf::read_contents(file_);
  std::set<int32_t> types;
  for (const auto& [name, tensor] : gguf::read_contents(theirs).tensors) {
    EXPECT_TRUE(std::ranges::equal(ours.tensors.at(name).bytes.bytes(), tensor.bytes.bytes()))
        << name;
    types.insert(tensor.type->id);
  }
  EXPECT_EQ(types.size(), gguf::types().size());
}

TEST_F(QuantizedFiles, EveryFamilyComesBackFromGguf) {
  for (const std::string& name : tiny_models()) {
    SCOPED_TRACE(name);
    for (const ModelData& model : {tiny_model(name), rounded(wide_model(name), "w4a8")}) {
      const ModelData back = through_gguf(model);
      EXPECT_EQ(back.is_quantized(), model.is_quantized());
      ASSERT_EQ(back.parameters.size(), model.parameters.size());
      for (const auto& [parameter, weight] : model.parameters) {
        // GGUF has the exponentials of these.
        EXPECT_TRUE(parameter.ends_with(".decay.weight")
                        ? Near(*back.parameters.at(parameter).dense(),
                               weight.dense()->to(DType::kF32), 2e-7)
                        : ::testing::AssertionResult(values_of(back, parameter) ==
                                                     values_of(model, parameter)))
            << parameter;
      }
      if (model.is_quantized()) continue;
      const auto logits_of = [](const ModelData& data) {
        runtime::Session session{runtime::Model(data.with_float_type(DType::kF32))};
        return session.feed_all(std::vector<int32_t>{5, 1, 80, 33, 7});
      };
      EXPECT_TRUE(Near(logits_of(back), logits_of(model), 0, 1e-5));
    }
  }
}

TEST_F(QuantizedFiles, TheNewerFamiliesKeepTheirSpecsThroughGguf) {
  for (const char* name : {"tiny_gemma3", "tiny_gemma4", "tiny_lfm2", "tiny_lfm3",
                           "tiny_ministral3", "tiny_phi3", "tiny_qwen35"}) {
    const ModelData model = tiny_model(name);
    const auto logits_of = [](const ModelData& data) {
      return runtime::Session(runtime::Model(data)).feed_all(std::vector<int32_t>(40, 5));
    };
    EXPECT_TRUE(Near(logits_of(through_gguf(model)), logits_of(model), 0, 1e-5)) << name;
    EXPECT_THAT(notes_, ::testing::IsEmpty()) << name;
  }
}

// Ingot writes no such file, so the blocks go into one in place of Q4_0's, which take as many
// bytes.
TEST_F(QuantizedFiles, ValueHeadsThatShareASuperBlockComeApartWithTheirValues) {
  ModelData model = tiny_model("tiny_qwen35");
  for (auto* net : model.info.spec.mixers<runtime::DeltaNetSpec>()) net->shape = {2, 4, 64, 64};
  ModelData wanted = model = refilled(model);
  const std::string name = kBlock + "linear_attn.out_proj.weight";
  pack(wanted, name, grids::kQ4K);
  EXPECT_THAT([&] { exporting::write_gguf(file_, wanted); }, Refuses("cannot hold blocks of 256"));

  pack(model, name, grids::kQ4);
  exporting::write_gguf(file_, model);
  const gguf::Type& type = *gguf::type_like(grids::kQ4K);
  std::string blocks(32 * type.block_bytes, '\0');
  for (int64_t row = 0; row < 32; ++row) {
    std::array<int8_t, 256> codes = {};
    std::array<Grid, 8> grids = {};
    wanted.parameters.at(name).packed()->read_row(row, codes.data(), grids.data());
    gguf::pack_row(type, grids::kQ4K, codes.data(), grids.data(), 256,
                   reinterpret_cast<std::byte*>(&blocks[row * type.block_bytes]));
  }
  const std::string tensor = "blk.0.ssm_out.weight";
  const Tensor stored = gguf::read_contents(file_).tensors.at(tensor).bytes.clone();
  const std::string before(reinterpret_cast<const char*>(stored.bytes().data()),
                           stored.byte_size());
  std::string file = read_file(file_);
  write_file(file_, file.replace(file.find(before), blocks.size(), blocks));
  overwrite(tensor, 20, bytes_of_number(type.id));

  std::vector<float> expected = values_of(wanted, name);
  for (auto row = expected.begin(); row != expected.end(); row += 256)
    std::swap_ranges(row + 64, row + 128, row + 128);
  EXPECT_TRUE(values_of(read(file_), name) == expected);
}

TEST_F(QuantizedFiles, Nvfp4KeepsItsTensorScale) {
  const ModelData model = rounded(wide_model("tiny_qwen3"), "fp4");
  const std::string name = kBlock + "mlp.up_proj.weight";
  EXPECT_TRUE(values_of(through_gguf(model), name) == values_of(model, name));
}

TEST_F(QuantizedFiles, Llama3sScalingComesBackFromItsDivisors) {
  ModelData model = wide_model("tiny_llama");
  for (const RopeScaling& scaling : {RopeScaling{RopeScaling::Kind::kLlama3, 32, 8192, 1, 4},
                                     RopeScaling{RopeScaling::Kind::kLlama3, 8, 4096, 1, 64},
                                     RopeScaling{RopeScaling::Kind::kLlama3, 2, 512, 2, 2.01f}}) {
    for (auto* attention : model.info.spec.mixers<runtime::AttentionSpec>())
      attention->rope = runtime::RopeSpec{5e5f, scaling};
    const RopeScaling back = through_gguf(model).info.spec.main_rope().value().scaling;
    EXPECT_EQ(back == scaling, scaling.original_positions == 8192);
    const std::vector<float> expected = rotary_frequencies(32, 5e5f, scaling);
    const std::vector<float> actual = rotary_frequencies(32, 5e5f, back);
    for (size_t i = 0; i < expected.size(); ++i) EXPECT_NEAR(actual[i] / expected[i], 1, 1e-5);
  }
  std::string file = read_file(file_);
  write_file(file_, file.replace(file.size() - 60, 4, bytes_of_number(1.5f)));
  EXPECT_THAT([&] { read(file_); }, Refuses("another scaling than Llama 3's"));
}

TEST_F(QuantizedFiles, TokenizersAndTemplatesComeBackFromGguf) {
  for (const std::string name : {"gpt2", "smollm2", "llama3", "qwen2", "tekken", "llama2"}) {
    SCOPED_TRACE(name);
    ModelData model = tiny_model("tiny_llama");
    runtime::ModelInfo& info = model.info;
    info.tokenizer_json = read_file("testdata/tokenizers/" + name + ".json");
    const auto ours = runtime::Tokenizer::from_json(info.tokenizer_json);
    const int32_t stop = name == "llama2" ? 2 : ours.size() - 1;
    info.spec.vocabulary = 2048;
    info.special_tokens.clear();
    info.generation = {{stop}, std::nullopt, {.temperature = 0.5f, .top_k = 9, .top_p = 0.75f}};
    info.chat_template = "{{ messages }}";
    info.named_chat_templates = {{"tool_use", "tools"}};
    exporting::write_gguf(file_, refilled(model));

    const runtime::ModelInfo back = read_text_info(file_);
    EXPECT_EQ(back.chat_template, info.chat_template);
    EXPECT_EQ(back.named_chat_templates, info.named_chat_templates);
    EXPECT_THAT(back.generation.stop_tokens, Contains(stop));
    EXPECT_EQ(back.generation.sampling.temperature, 0.5f);
    EXPECT_EQ(back.generation.sampling.top_k, 9);
    const auto theirs = runtime::Tokenizer::from_json(back.tokenizer_json);
    ASSERT_EQ(theirs.size(), ours.size());
    for (int32_t id = 0; id < ours.size(); ++id) {
      EXPECT_EQ(theirs.decode({&id, 1}), ours.decode({&id, 1})) << id;
      EXPECT_EQ(theirs.is_special(id), ours.is_special(id)) << id;
    }
    const std::string text = "It's 12345 o'clock  ==== in the\n\n cafe\u0301 \u6771\u4eac" +
                             ours.decode({&stop, 1}) + "and then aaaa";
    EXPECT_EQ(theirs.encode(text), ours.encode(text));
  }
}

TEST_F(QuantizedFiles, Gemma4sTokenizerMergesAsListedAndAddsNoSpace) {
  using Texts = std::vector<std::string>;
  exporting::GgufMetadata metadata;
  metadata.set_text("tokenizer.ggml.model", "gemma4");
  metadata.set_list("tokenizer.ggml.tokens",
                    Texts{"<bos>", "<turn|>", "a", "b", "\u2581", "ab", "\u2581a", "<0x21>"});
  metadata.set_list("tokenizer.ggml.token_type", std::vector<int32_t>{3, 3, 1, 1, 1, 1, 1, 6});
  metadata.set_list("tokenizer.ggml.merges", Texts{"\u2581 a", "a b"});
  metadata.set_count("tokenizer.ggml.bos_token_id", 0);
  exporting::write_gguf_file(file_, metadata, {}, {});
  const runtime::ModelInfo info = read_text_info(file_);
  EXPECT_THAT(info.generation.stop_tokens, ElementsAre(1));
  EXPECT_THAT(runtime::Tokenizer::from_json(info.tokenizer_json).encode("ab ab!"),
              ElementsAre(0, 5, 6, 3, 7));
}

TEST_F(QuantizedFiles, Llama3sEndOfTextStopsThoughNoKeyNamesIt) {
  ModelData model = tiny_model("tiny_llama");
  std::string json = read_file("testdata/tokenizers/llama3.json");
  const std::string old_name = "<|eot_id|>";
  model.info.tokenizer_json = json.replace(json.find(old_name), old_name.size(), "<|end_of_text|>");
  model.info.spec.vocabulary = 2048;
  model.info.special_tokens.clear();
  model.info.generation = {{641}};
  exporting::write_gguf(file_, refilled(model));
  EXPECT_THAT(read_text_info(file_).generation.stop_tokens, ElementsAre(641, 642));
}

TEST_F(QuantizedFiles, AnUnknownPreTokenizerNeedsATokenizerJson) {
  const ModelData model = tiny_model("tiny_llama");
  exporting::write_gguf(file_, model);
  overwrite("tokenizer.ggml.pre", 12, "x");
  EXPECT_THAT([&] { read(file_); }, Refuses("pre-tokenizer 'x"));
  EXPECT_EQ(read(file_, {.tokenizer = "testdata/tiny_llama/tokenizer.json"}).info.tokenizer_json,
            model.info.tokenizer_json);
}

TEST_F(QuantizedFiles, WhatAGgufFileCannotMeanIsRefusedByName) {
  const ModelData model = rounded(tiny_model("tiny_llama"), "w4a8");
  const auto expect_refusal = [&](const std::string& after, size_t skipped, auto value,
                                  const std::string& message) {
    exporting::write_gguf(file_, model);
    overwrite(after, skipped, bytes_of_number(value));
    EXPECT_THAT([&] { read(file_); }, Refuses(message));
  };
  const std::string tensor = "blk.0.ffn_up.weight";
  constexpr int64_t kHuge = int64_t{1} << 61;
  expect_refusal("GGUF", 0, 1, "version 1 of GGUF");
  expect_refusal("GGUF", 0, 0x03000000, "big-endian");
  expect_refusal("GGUF", 4, kHuge, "tensors, which is Ingot's limit");
  expect_refusal("GGUF", 12, kHuge, "keys, which is Ingot's limit");
  expect_refusal("general.architecture", 12, 'g', "unknown architecture 'glama'");
  expect_refusal("general.architecture", 13, std::array{'b', 'e', 'r', 't'}, "it is an encoder");
  expect_refusal("tokenizer.ggml.tokens", 8, kHuge, "tokenizer.ggml.tokens: the file is cut short");
  expect_refusal("tokenizer.ggml.token_type", 8, kHuge, "token_type: the file is cut short");
  expect_refusal("llama.block_count", 4, -1, "number of layers");
  expect_refusal("llama.block_count", 4, 1, "a tensor blk.1.attn_k.weight, which Ingot has no use");
  expect_refusal("llama.feed_forward_length", 4, 1 << 24,
                 "the file's keys call for [16777216, 64]");
  expect_refusal("llama.rope.dimension_count", 4, 8, "dimension_count = 8 is not supported");
  expect_refusal(tensor, 4, kHuge, "no tensor can have the shape");
  expect_refusal(tensor, 12, int64_t{1} << 30, "cut short, inside tensor " + tensor);
  expect_refusal(tensor, 20, 21, tensor + ": its type is IQ3_S, which Ingot lacks");
  expect_refusal(tensor, 20, 12, "blocks of Q4_K cannot make the shape [96, 64]");
  expect_refusal(tensor, 24, int64_t{0}, "does not start where the one before ends");
}

TEST_F(QuantizedFiles, AFolderOfGgufFilesNeedsOneWholeModel) {
  copy("gguf");
  fs::remove(folder_ / "golden.safetensors");
  expect_values_of("gguf", read(folder_));
  fs::rename(folder_ / "model-00002-of-00002.gguf", folder_ / "blob");
  EXPECT_TRUE(is_importable(folder_ / "blob"));
  EXPECT_THAT([&] { read(folder_); }, Refuses("several files of weights"));
  EXPECT_THAT([&] { read(folder_ / "blob"); }, Refuses("is one of 2 parts"));
  EXPECT_THAT([&] { read(folder_ / "model-00001-of-00002.gguf"); },
              Refuses("model-00002-of-00002.gguf"));
}

}  // namespace
}  // namespace ingot::importing
