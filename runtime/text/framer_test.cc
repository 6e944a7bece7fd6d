// The tokenizers of encoders: their ids, the places of their tokens, and pairs.

#include "runtime/text/framer.h"

#include <sstream>

#include "core/io/file.h"
#include "core/testing.h"

namespace ingot::runtime {
namespace {

using ::ingot::testing::FailsWith;
using ::testing::Each;
using ::testing::ElementsAre;
using Ids = std::vector<int32_t>;

Json file_of(const std::string& name) {
  return parse_json_object(read_file("testdata/tokenizers/" + name + ".json"));
}

Tokenizer load(const std::string& name) { return Tokenizer::from_json(file_of(name).dump()); }

Tokenizer load_with(const std::string& name, const std::string& pointer, const Json& value) {
  Json file = file_of(name);
  file[Json::json_pointer(pointer)] = value;
  return Tokenizer::from_json(file.dump());
}

class Golden : public ::testing::TestWithParam<std::string> {};

TEST_P(Golden, MatchesTheTokenizersLibrary) {
  const Tensor tables = load(GetParam()).tables();
  const Tokenizer tokenizer = Tokenizer::from_json(file_of(GetParam()).dump(), tables);
  EXPECT_EQ(tokenizer.tables().address(), tables.address());
  const Framer framer(tokenizer);
  std::istringstream lines(read_file("testdata/tokenizers/" +
                                     GetParam().substr(0, GetParam().find('.')) + ".golden.jsonl"));
  int cases = 0;
  for (std::string line; std::getline(lines, line); ++cases) {
    const Json golden = Json::parse(line);
    SCOPED_TRACE(golden["name"].get<std::string>());
    if (golden.contains("pair")) {
      const std::vector<std::string> pair = golden["pair"];
      const FramedText framed = framer.frame(framer.tokens_of({}, pair[0]),
                                             framer.tokens_of({}, pair[1]), golden["most_tokens"]);
      EXPECT_EQ(Json(framed.tokens), golden["ids"]);
      EXPECT_EQ(Json(framed.types), golden["types"]);
      continue;
    }
    const std::string text = golden["text"];
    EXPECT_EQ(Json(tokenizer.encode(text, {.post_process = false})), golden["ids"]);
    const std::vector<PlacedToken> placed = framer.placed_tokens_of(text, /*parses_special=*/true);
    ASSERT_EQ(placed.size(), golden["ids"].size());
    for (size_t i = 0; i < placed.size(); ++i) {
      EXPECT_EQ(placed[i].id, golden["ids"][i]);
      const auto [begin, end] = placed[i].bytes;
      const Json& theirs = golden["places"][i];
      // Where several characters become one, the library keeps the place of only one of them.
      const bool is_wider = (golden["name"] == "marks" || GetParam() == "unigram_replace") &&
                            begin <= theirs[0] && theirs[1] <= end;
      EXPECT_TRUE(is_wider || Json({begin, end}) == theirs)
          << "token " << i << " is at " << begin << " to " << end << ", not " << theirs;
    }
  }
  EXPECT_GT(cases, 40);
}

TEST_P(Golden, KeepsAUsersTextFromBecomingSpecialTokens) {
  const Tokenizer tokenizer = load(GetParam());
  const Framer framer(tokenizer);
  // Unigram's normalizer turns the wide brackets into plain ones.
  for (const int32_t id : framer.tokens_of({}, "a [SEP] [CLS] </s> <s> <pad> \uFF1Cs\uFF1E")) {
    const std::string token = tokenizer.decode({&id, 1});
    EXPECT_TRUE(!tokenizer.is_special(id) || token == "[UNK]" || token == "<unk>") << token;
  }
  const Ids marks = tokenizer.encode("");
  EXPECT_EQ(framer.tokens_of(tokenizer.decode({&marks.back(), 1}), "a").front(), marks.back());
}

// A quadratic step would need hours for any of these, and so time the test out.
TEST_P(Golden, EncodesALongRunOfOneThing) {
  const Framer framer(load(GetParam()));
  for (const char* unit : {"a", " ", "\u0301", "\u94C1", "."}) {
    std::string text;
    while (text.size() < 1 << 18) text += unit;
    EXPECT_EQ(framer.placed_tokens_of(text + " a", false).back().bytes.end, text.size() + 2)
        << unit;
  }
}

INSTANTIATE_TEST_SUITE_P(Pipelines, Golden,
                         ::testing::Values("word_piece", "word_piece_cased", "unigram",
                                           "unigram_replace", "roberta", "word_piece.v2",
                                           "unigram.v2"),
                         [](const auto& test) {
                           return test.param.substr(0, test.param.find('.')) +
                                  (test.param.ends_with(".v2") ? "_v2" : "");
                         });

TEST(Subwords, Decode) {
  const Tokenizer pieces = load("word_piece");
  EXPECT_EQ(pieces.decode(pieces.encode("The Ladles, unpoured.")),
            "[CLS] the ladles, unpoured. [SEP]");
  const Tokenizer unigram = load("unigram");
  EXPECT_EQ(unigram.decode(unigram.encode("The ladles, unpoured.", {.post_process = false})),
            "The ladles, unpoured.");
}

TEST(Subwords, RefuseWhatTheyLackByName) {
  for (const auto& [name, pointer, value, cause] :
       std::vector<std::tuple<const char*, const char*, Json, const char*>>{
           {"word_piece", "/normalizer/type", "NFKC", "normalizer: NFKC"},
           {"word_piece", "/pre_tokenizer/type", "Whitespace", "pre_tokenizer: Whitespace"},
           {"unigram", "/model/byte_fallback", true, "byte_fallback"},
           {"unigram", "/model/vocab/9/0", std::string(1001, 'a'), "1000 bytes in a token"}}) {
    EXPECT_THAT([&] { load_with(name, pointer, value); },
                FailsWith(ErrorCode::kUnsupported, cause));
  }
  EXPECT_THAT(
      [] {
        load_with("unigram_replace", "/normalizer/normalizers/2/content", std::string(999, 'a'))
            .encode("a  b");
      },
      FailsWith(ErrorCode::kUnsupported, "times as long"));
}

TEST(Subwords, RefuseDamage) {
  EXPECT_THAT([] { load_with("word_piece", "/model/unk_token", "none"); },
              FailsWith(ErrorCode::kCorrupt, "unk_token"));
  EXPECT_THAT([] { load_with("unigram", "/model/unk_id", 9999); },
              FailsWith(ErrorCode::kCorrupt, "unk_id 9999"));
  // The last has a trie of one unit, whose children lie outside it.
  for (const char* map : {"", "?", "/////w==", "BAAAAAAAAAA="}) {
    EXPECT_THAT([&] { load_with("unigram", "/normalizer/precompiled_charsmap", map).encode("a"); },
                FailsWith(ErrorCode::kCorrupt, "precompiled_charsmap"))
        << map;
  }
}

TEST(Framer, CutsATextAndKeepsItsMarks) {
  const Framer framer(load("word_piece"));
  const FramedText framed = framer.frame(Ids{10, 11, 12, 13, 14}, 4);
  EXPECT_THAT(framed.tokens, ElementsAre(2, 10, 11, 3));
  EXPECT_THAT(framed.types, Each(0));
  EXPECT_EQ(framed.cut_tokens, 3);
  EXPECT_EQ(framer.frame({10, 11}, {12, 13, 14}, 6).cut_tokens, 2);
  EXPECT_THAT([&] { framer.frame({10}, {11}, 4); },
              FailsWith(ErrorCode::kInvalidArgument, "a pair takes at least 5"));
}

TEST(Framer, PlacesByteLevelTokensThroughNfc) {
  const Framer framer(load_with("roberta", "/normalizer", {{"type", "NFC"}}));
  const std::vector<PlacedToken> placed = framer.placed_tokens_of("e\u0301 a", false);
  ASSERT_GE(placed.size(), 2);
  EXPECT_EQ(placed[placed.size() - 2].bytes.end, 3);
  EXPECT_EQ(placed.back().bytes.begin, 3);
}

}  // namespace
}  // namespace ingot::runtime
