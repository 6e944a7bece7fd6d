#include "runtime/interchange/export/gguf_testing.h"

namespace ingot::exporting {
namespace {

using namespace ingot::testing;
using runtime::ModelData;
using ::testing::Contains;
using ::testing::HasSubstr;

ModelData encoder(const std::string& name) { return tiny_model("encoders/" + name); }

// With a head that llama.cpp has.
ModelData plain_bert() {
  ModelData model = encoder("bert_embed");
  runtime::EncoderSpec& spec = model.info.spec.encoder.value();
  spec.dense.clear();
  spec.pools_prompt = true;
  return refilled(model);
}

TEST_F(Gguf, BertKeepsItsValuesAndMarksTheStartsOfWords) {
  const ModelData model = rounded(plain_bert(), "w4a8");
  const GgufReader file = exported(model);
  EXPECT_EQ(file.tensors.size(), model.parameters.size());
  for (const auto& [theirs, ours] :
       {std::pair("token_types.weight", "model.embed_types.weight"),
        {"token_embd_norm.bias", "model.embed_norm.bias"},
        {"blk.1.attn_q.weight", "model.layers.1.self_attn.q_proj.weight"}})
    EXPECT_EQ(file.tensors.at(theirs).values, values_of(model, ours)) << theirs;
  EXPECT_EQ(file.tensors.at("blk.1.layer_output_norm.weight").values,
            values_of(model, runtime::BlockNames(1).mlp_output_norm + ".weight"));
  EXPECT_EQ(file.keys["bert.attention.causal"], false);
  EXPECT_EQ(file.keys["bert.pooling_type"], 1);
  const Json spelled = parse_json_object(model.info.tokenizer_json)["model"]["vocab"];
  const Json& tokens = file.keys["tokenizer.ggml.tokens"];
  EXPECT_EQ(tokens[spelled["the"].get<int>()], "\u2581the");
  EXPECT_EQ(tokens[spelled["##e"].get<int>()], "e");
  EXPECT_EQ(tokens[file.keys["tokenizer.ggml.bos_token_id"].get<int>()], "[CLS]");
  EXPECT_EQ(tokens[file.keys["tokenizer.ggml.unknown_token_id"].get<int>()], "[UNK]");
  EXPECT_THAT(notes_, Contains(HasSubstr("no place for the model's prompts")));
}

TEST_F(Gguf, XlmRobertasPositionsStartAtItsFirst) {
  const ModelData model = encoder("xlmr_classify");
  const GgufReader file = exported(model);
  const std::vector<float> positions = values_of(model, "model.embed_positions.weight");
  EXPECT_EQ(file.tensors.at("position_embd.weight").values,
            std::vector(positions.begin() + 64, positions.end()));
  EXPECT_EQ(file.keys["tokenizer.ggml.model"], "t5");
  EXPECT_EQ(file.keys["bert.pooling_type"], 4);
  EXPECT_EQ(file.keys["bert.classifier.output_labels"], Json({"cold", "warm", "hot"}));
  EXPECT_EQ(file.tensors.at("cls.output.weight").values,
            values_of(model, "head.classifier.weight"));
}

TEST_F(Gguf, ModernBertHasItsWindowsAndADecoderItsPooling) {
  // llama.cpp has no space before the first word.
  const auto unprefixed = [](ModelData model) {
    Json tokenizer = parse_json_object(model.info.tokenizer_json);
    tokenizer["pre_tokenizer"]["add_prefix_space"] = false;
    model.info.tokenizer_json = tokenizer.dump();
    model.info.tokenizer_tables = {};
    return model;
  };
  const Json keys = exported(unprefixed(encoder("modernbert_classify"))).keys;
  EXPECT_EQ(keys["modern-bert.attention.sliding_window"], 10);
  EXPECT_EQ(keys["modern-bert.attention.sliding_window_pattern"], 3);
  EXPECT_EQ(keys["modern-bert.rope.freq_base_swa"], 10000);
  const Json decoder = exported(unprefixed(encoder("qwen3_embed"))).keys;
  EXPECT_EQ(decoder["qwen3.pooling_type"], 3);
  // The token that it pools is the closing mark, whatever ends a generated text.
  EXPECT_EQ(decoder["tokenizer.ggml.add_eos_token"], true);
  EXPECT_EQ(decoder["tokenizer.ggml.tokens"][decoder["tokenizer.ggml.eos_token_id"].get<int>()],
            "</s>");
}

TEST_F(Gguf, RefusesAnEncoderThatLlamaCppWouldComputeOtherwise) {
  for (const auto& [name, cause] : {std::pair("mpnet_embed", "MPNet"),
                                    {"bert_embed", "dense layers"},
                                    {"bert_rerank", "token types"},
                                    {"distilbert_classify", "with tanh"},
                                    {"roberta_tag", "labels for tokens"}})
    expect_refusal(encoder(name), cause);
  ModelData cased = plain_bert();
  cased.info.tokenizer_json = read_file("testdata/tokenizers/word_piece_cased.json");
  cased.info.tokenizer_tables = {};
  expect_refusal(cased, "always has lowercase");
}

}  // namespace
}  // namespace ingot::exporting
