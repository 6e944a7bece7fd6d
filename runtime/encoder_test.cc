// Against transformers and sentence-transformers, on //testdata:encoders.

#include "runtime/encoder.h"

#include "core/io/file.h"
#include "core/io/json.h"
#include "core/tensor_testing.h"
#include "core/testing.h"
#include "runtime/cpu/backend.h"
#include "runtime/session.h"

namespace ingot::runtime {
namespace {

using namespace ingot::testing;
using ::testing::ElementsAre;
using ::testing::Gt;
namespace fs = std::filesystem;

constexpr double kTolerance = 2e-5;

// One of the tiny encoders, and what its own library gives.
struct Case {
  explicit Case(const std::string& name)
      : folder("testdata/encoders/" + name),
        golden(parse_json_object(read_file(folder / "golden.json"))) {
    for (const Json& text : golden["texts"]) texts.push_back(text.get_ref<const std::string&>());
  }

  Encoder open(const cpu::Options& machine = {}, int64_t chunk = 256) const {
    return Encoder(Model::open(folder), {cpu::make_backend(machine), chunk});
  }

  // From now on, its folder is a copy in which that JSON file has that value.
  void change(const std::string& file, const std::string& pointer, const Json& value) {
    if (folder.is_relative()) {
      const fs::path original = std::exchange(folder, scratch_folder());
      for (const auto& entry : fs::recursive_directory_iterator(original)) {
        const fs::path copy = folder / entry.path().lexically_relative(original);
        fs::create_directories(copy.parent_path());
        if (!entry.is_directory()) write_file(copy, read_file(entry));
      }
    }
    Json json = fs::exists(folder / file) ? Json::parse(read_file(folder / file)) : Json();
    json[Json::json_pointer(pointer)] = value;
    write_file(folder / file, json.dump());
  }

  // By the call that suits the model.
  Scores run(const Encoder& encoder, Encoder::Texts some) const {
    if (encoder.spec().task == Task::kEmbed) return encoder.embed(some);
    return encoder.width() == 1 ? encoder.rerank(golden["query"].get<std::string>(), some)
                                : encoder.classify(some);
  }

  fs::path folder;
  Json golden;
  std::vector<std::string_view> texts;
};

Tensor matrix_of(const Json& rows) {
  std::vector<float> values;
  for (const Json& row : rows) values.insert(values.end(), row.begin(), row.end());
  return tensor_of(values, {std::ssize(rows), std::ssize(rows.at(0))});
}

class Encoders : public ::testing::TestWithParam<std::string> {
 protected:
  Case case_{GetParam()};
};

TEST_P(Encoders, MatchTheirOwnLibraryAndSayWhatWasCut) {
  for (const cpu::Options& machine : {cpu::Options(), cpu::Options{.isa = cpu::Isa::kReference}}) {
    const Scores scores = case_.run(case_.open(machine), case_.texts);
    EXPECT_TRUE(Near(scores.values, matrix_of(case_.golden["outputs"]), kTolerance));
    EXPECT_THAT(scores.cut_tokens, ElementsAre(0, 0, 0, 0, Gt(0)));
  }
}

TEST_P(Encoders, HaveTheSameBitsAloneAndOnAnyProcessor) {
  const Tensor together = case_.run(case_.open({3}, /*chunk=*/1000), case_.texts).values;
  for (const cpu::Isa isa : cpu::supported_isas()) {
    if (isa == cpu::Isa::kReference) continue;
    const Encoder encoder = case_.open({1, isa});
    for (int64_t i = 0; i < together.rows(); ++i)
      EXPECT_TRUE(
          Identical(case_.run(encoder, {&case_.texts[i], 1}).values, together.slice_rows(i, 1)))
          << name_of(isa) << ", text " << i;
  }
}

TEST_P(Encoders, ComeBackWholeFromAFile) {
  const Encoder original = case_.open();
  const fs::path path = scratch_folder() / "model.ingot";
  original.model().save(path);
  const Encoder stored(Model::open(path));
  EXPECT_TRUE(stored.model().spec() == original.model().spec());
  EXPECT_TRUE(
      Identical(case_.run(stored, case_.texts).values, case_.run(original, case_.texts).values));
}

INSTANTIATE_TEST_SUITE_P(Families, Encoders,
                         ::testing::Values("bert_embed", "bert_rerank", "distilbert_classify",
                                           "modernbert_classify", "mpnet_embed", "qwen3_embed",
                                           "xlmr_classify"),
                         [](const auto& test) { return test.param; });

TEST(Encoder, ClassifiesPairs) {
  for (const char* name : {"distilbert_classify", "modernbert_classify", "xlmr_classify"}) {
    Case own(name);
    std::erase(own.texts, "");
    const std::vector<std::string_view> queries(own.texts.size(),
                                                own.golden["query"].get_ref<const std::string&>());
    EXPECT_TRUE(Near(own.open().classify(queries, own.texts).values, matrix_of(own.golden["pairs"]),
                     kTolerance))
        << name;
  }
}

TEST(Encoder, PoolsInEachWay) {
  Case own("bert_embed");
  for (const auto& [mode, expected] : own.golden["poolings"].items()) {
    own.change("1_Pooling/config.json", "/pooling_mode", mode);
    EXPECT_TRUE(Near(own.open().embed(own.texts).values, matrix_of(expected), kTolerance)) << mode;
  }
  own.change("1_Pooling/config.json", "",
             {{"pooling_mode_max_tokens", true}, {"include_prompt", false}});
  EXPECT_TRUE(Near(own.open().embed(own.texts).values, matrix_of(own.golden["poolings"]["max"]),
                   kTolerance));
}

TEST(Encoder, TakesAPromptByNameOrSpelledOut) {
  const Case own("bert_embed");
  const Encoder encoder = own.open();
  const Tensor named = encoder.embed(own.texts, {.prompt_name = "query"}).values;
  EXPECT_TRUE(Near(named, matrix_of(own.golden["queries"]), kTolerance));
  EXPECT_TRUE(Identical(encoder.embed(own.texts, {.prompt = "Query: "}).values, named));
  EXPECT_THAT([&] { encoder.embed(own.texts, {.prompt_name = "q"}); },
              FailsWith(ErrorCode::kInvalidArgument, "it has document, query"));
}

TEST(Encoder, ReadsSpecialTokensOnlyIfAsked) {
  const Encoder encoder = Case("distilbert_classify").open();
  EXPECT_THAT(encoder.read("[SEP]", {.parses_special = true}).tokens, ElementsAre(2, 3, 3));
  EXPECT_EQ(std::ranges::count(encoder.read("[SEP]").tokens, 3), 1);
}

TEST(Encoder, FollowsTheSettingsForCaseAndLength) {
  Case own("bert_rerank");
  EXPECT_NE(own.open().read("The").tokens, own.open().read("the").tokens);
  own.change("tokenizer_config.json", "/do_lower_case", true);
  EXPECT_EQ(own.open().read("The").tokens, own.open().read("the").tokens);

  Case sentences("qwen3_embed");
  sentences.change("sentence_bert_config.json", "",
                   {{"do_lower_case", true}, {"max_seq_length", 9}});
  const Encoder encoder = sentences.open();
  EXPECT_EQ(encoder.read("The").tokens, encoder.read("the").tokens);
  EXPECT_EQ(encoder.read(own.texts.back()).tokens.size(), 9);
  EXPECT_EQ(encoder.read(own.texts.back(), {.max_tokens = 66}).tokens.size(), 66);
  EXPECT_THAT([&] { encoder.read("a", {.max_tokens = 67}); },
              FailsWith(ErrorCode::kInvalidArgument, "at most 66"));
}

TEST(Encoder, FollowsTheClassOfItsTokenizer) {
  // This file keeps a space at the end, which XLM-R's class does not.
  Case own("xlmr_classify");
  own.change("tokenizer.json", "/pre_tokenizer",
             {{"type", "Metaspace"}, {"replacement", "\u2581"}});
  EXPECT_NE(own.open().read("a ").tokens, own.open().read("a").tokens);
  own.change("tokenizer_config.json", "/tokenizer_class", "XLMRobertaTokenizer");
  EXPECT_EQ(own.open().read("a ").tokens, own.open().read("a").tokens);

  // Its vocab.txt is not for WordPiece alone.
  Case japanese("bert_rerank");
  japanese.change("config.json", "/tokenizer_class", "BertJapaneseTokenizer");
  EXPECT_THAT([&] { japanese.open(); }, FailsWith(ErrorCode::kNotFound, "tokenizer.json"));
}

TEST(Encoder, PutsARerankersPromptBeforeItsQuery) {
  Case own("bert_rerank");
  const Tensor spelled_out = own.open().rerank("Query: why", own.texts).values;
  own.change("modules.json", "", Json::array({{{"type", "Transformer"}, {"path", ""}}}));
  own.change("config_sentence_transformers.json", "",
             {{"prompts", {{"q", "Query: "}}}, {"default_prompt_name", "q"}});
  EXPECT_TRUE(Identical(own.open().rerank("why", own.texts).values, spelled_out));
}

TEST(Encoder, TagsAsTheLibrarysScoresAndPlacesDo) {
  const Case own("roberta_tag");
  const Encoder encoder = own.open();
  const Tags tags = encoder.tag(own.texts);
  EXPECT_THAT(tags.cut_tokens, ElementsAre(0, 0, 0, 0, Gt(0)));
  EXPECT_TRUE(tags.spans[3].empty());
  EXPECT_FALSE(tags.spans[4].empty());
  for (const size_t i : {0, 1, 2, 4}) {
    std::vector<ByteRange> places;
    for (const Json& place : own.golden["places"][i]) places.push_back({place[0], place[1]});
    const std::vector<Span> expected =
        spans_of(own.texts[i], places, matrix_of(own.golden["scores"][i]), encoder.spec().labels);
    ASSERT_EQ(tags.spans[i].size(), expected.size());
    for (size_t k = 0; const Span& span : tags.spans[i]) {
      const Span& other = expected[k++];
      EXPECT_EQ(std::tie(span.bytes.begin, span.bytes.end, span.label),
                std::tie(other.bytes.begin, other.bytes.end, other.label));
      EXPECT_NEAR(span.score, other.score, kTolerance);
    }
  }
}

// Each token is its bytes and its label. Returns "LABEL:text" for each span.
std::vector<std::string> spans_in(const std::vector<std::pair<std::string, std::string>>& tokens) {
  std::string text;
  std::vector<ByteRange> places;
  std::vector<std::string> labels;
  Tensor scores = Tensor::zeros(DType::kF32, {std::ssize(tokens), std::ssize(tokens)});
  for (int64_t i = 0; const auto& [bytes, label] : tokens) {
    places.push_back({text.size(), text.size() + bytes.size()});
    text += bytes;
    labels.push_back(label);
    scores.row(i)[i] = 1;
    ++i;
  }
  std::vector<std::string> found;
  for (const auto& [bytes, label, score] : spans_of(text, places, scores, labels))
    found.push_back(format("{}:{}", label, text.substr(bytes.begin, bytes.end - bytes.begin)));
  return found;
}

TEST(Spans, JoinWordsByTheirFirstTokensLabels) {
  EXPECT_THAT(spans_in({{"Ada", "B-PER"},
                        {" Love", "I-PER"},
                        {"lace", "O"},
                        {".", "O"},
                        {" Bo", "B-PER"},
                        {" Cy", "B-PER"},
                        {" Rome", "I-LOC"}}),
              ElementsAre("PER:Ada Lovelace", "PER:Bo", "PER:Cy", "LOC:Rome"));
  EXPECT_THAT(spans_in({{"a", "S-X"},
                        {" b", "I-X"},
                        {" c", "E-X"},
                        {" d", "I-X"},
                        {" e", "NOUN"},
                        {" f", "NOUN"}}),
              ElementsAre("X:a", "X:b c", "X:d", "NOUN:e f"));
  // A token of only a space opens its word, and Chinese has no spaces.
  EXPECT_THAT(spans_in({{" ", "B-LOC"},
                        {"Oslo", "O"},
                        {"在", "O"},
                        {"北", "B-LOC"},
                        {"京", "I-LOC"},
                        {"住", "O"}}),
              ElementsAre("LOC:Oslo", "LOC:北京"));
  EXPECT_THAT(
      spans_in({{"in", "O"}, {"\n", "O"}, {"Oslo", "B-LOC"}, {" ", "O"}, {" Rome", "B-LOC"}}),
      ElementsAre("LOC:Oslo", "LOC:Rome"));
}

TEST(Encoder, NamesTheRightVerb) {
  const Case own("bert_rerank");
  const auto names = [](const char* verb) {
    return FailsWith(ErrorCode::kInvalidArgument, format("use `{}`", verb));
  };
  EXPECT_THAT([&] { own.open().embed(own.texts); }, names("rerank"));
  EXPECT_THAT([&] { Case("xlmr_classify").open().rerank("a", own.texts); }, names("classify"));
  EXPECT_THAT([] { Session(Model::open("testdata/encoders/qwen3_embed")); }, names("embed"));
  EXPECT_THAT([] { Encoder(Model::open("testdata/tiny_llama")); }, names("generate"));
}

TEST(Encoder, NamesABadTextAndTakesNone) {
  const Encoder encoder = Case("mpnet_embed").open();
  EXPECT_THAT([&] { encoder.embed({{"a", "\xFF"}}); },
              FailsWith(ErrorCode::kInvalidArgument, "text 2 of 2"));
  EXPECT_EQ(encoder.embed({}).values.shape(), (Shape{0, 32}));
}

TEST(Encoder, RefusesWhatWouldChangeItsResultByName) {
  for (const auto& [file, pointer, value, cause] :
       std::vector<std::tuple<const char*, const char*, Json, const char*>>{
           {"config.json", "/position_embedding_type", "relative_key", "position_embedding_type"},
           {"config.json", "/architectures/0", "BertForQuestionAnswering",
            "BertForQuestionAnswering"},
           {"config.json", "/is_decoder", true, "is_decoder"},
           {"config.json", "/auto_map/AutoModel", "own.Model", "auto_map"},
           {"modules.json", "/2/type", "sentence_transformers.models.LSTM", "LSTM"},
           {"modules.json", "/2/type", "sentence_transformers.models.Normalize",
            "Dense is not supported there"},
           {"1_Pooling/config.json", "/pooling_mode", Json::array({"max", "mean"}), "several ways"},
           {"2_Dense/config.json", "/use_residual", true, "use_residual"},
           {"2_Dense/config.json", "/activation_function", "torch.nn.SiLU", "SiLU"},
           {"tokenizer_config.json", "/truncation_side", "left", "truncation_side"}}) {
    Case own("bert_embed");
    own.change(file, pointer, value);
    EXPECT_THAT([&] { own.open(); }, FailsWith(ErrorCode::kUnsupported, cause));
  }
  Case decoder("qwen3_embed");
  decoder.change("config.json", "/auto_map/AutoModel", "own.BothWays");
  EXPECT_THAT([&] { decoder.open(); }, FailsWith(ErrorCode::kUnsupported, "auto_map"));
  Case own("bert_embed");
  own.change("modules.json", "/1/path", "../elsewhere");
  EXPECT_THAT([&] { own.open(); }, FailsWith(ErrorCode::kCorrupt, "../elsewhere"));
}

}  // namespace
}  // namespace ingot::runtime
