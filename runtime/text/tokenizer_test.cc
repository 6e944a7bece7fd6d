#include "runtime/text/tokenizer.h"

#include <algorithm>
#include <sstream>
#include <thread>

#include "core/io/file.h"
#include "core/io/json.h"
#include "core/testing.h"

namespace ingot::runtime {
namespace {

using ::ingot::testing::FailsWith;
using ::testing::Each;
using ::testing::ElementsAre;
using Ids = std::vector<int32_t>;
using namespace std::string_view_literals;

std::string read_testdata(const std::string& name) {
  return read_file("testdata/tokenizers/" + name);
}

Tokenizer load(const std::string& name) {
  return Tokenizer::from_json(read_testdata(name + ".json"));
}

// A pipeline with one value replaced.
Tokenizer load_with(const std::string& pointer, const std::string& value,
                    const std::string& name = "llama3") {
  Json file = Json::parse(read_testdata(name + ".json"));
  file[Json::json_pointer(pointer)] = Json::parse(value);
  return Tokenizer::from_json(file.dump());
}

std::string repeat(std::string_view unit, size_t bytes) {
  std::string text;
  while (text.size() < bytes) text += unit;
  return text;
}

TEST(Tokenizer, PassesOverTablesThatAreDamagedOrAnothers) {
  const Tokenizer whole = load("gpt2");
  Tensor damaged = whole.tables().clone();
  damaged.data<int32_t>()[100] ^= 1;
  for (const Tensor& tables : {damaged, whole.tables().slice_rows(0, 3), load("qwen2").tables()}) {
    const Tokenizer tokenizer = Tokenizer::from_json(read_testdata("gpt2.json"), tables);
    EXPECT_TRUE(std::ranges::equal(tokenizer.tables().bytes(), whole.tables().bytes()));
  }
}

class GoldenTest : public ::testing::TestWithParam<std::string> {};

TEST_P(GoldenTest, MatchesTheTokenizersLibrary) {
  const Tensor tables = load(GetParam()).tables();
  const Tokenizer tokenizer = Tokenizer::from_json(read_testdata(GetParam() + ".json"), tables);
  EXPECT_EQ(tokenizer.tables().address(), tables.address());
  // Both versions of a file have one golden file.
  const std::string pipeline = GetParam().substr(0, GetParam().find('.'));
  std::istringstream lines(read_testdata(pipeline + ".golden.jsonl"));
  int cases = 0;
  for (std::string line; std::getline(lines, line); ++cases) {
    const Json golden = Json::parse(line);
    SCOPED_TRACE(golden.at("name").get<std::string>());
    const Ids ids = golden.at("ids");
    const std::string text = golden.value("text", "");
    EXPECT_EQ(tokenizer.decode(ids), golden.value("decoded", text));
    if (!golden.contains("text")) continue;
    const EncodeOptions options{.post_process = golden.at("post_process"),
                                .parse_special = golden.at("parse_special")};
    EXPECT_EQ(tokenizer.encode(text, options), ids);
  }
  EXPECT_GT(cases, 25);
}

INSTANTIATE_TEST_SUITE_P(Pipelines, GoldenTest,
                         ::testing::Values("gpt2", "smollm2", "llama3", "qwen2", "options",
                                           "tekken", "matches_only", "llama2", "mistral", "gemma3",
                                           "prepend_options", "metaspace_always",
                                           "metaspace_never"),
                         [](const auto& test) { return test.param; });

INSTANTIATE_TEST_SUITE_P(Version2, GoldenTest,
                         ::testing::Values("gpt2.v2", "smollm2.v2", "llama3.v2", "llama2.v2",
                                           "mistral.v2", "metaspace_always.v2"),
                         [](const auto& test) {
                           return test.param.substr(0, test.param.find('.'));
                         });

// A quadratic step would need hours for any of these, and so time the test out.
TEST(Tokenizer, EncodesAMegabyteOfOneThing) {
  for (const char* name : {"smollm2", "qwen2", "llama2", "metaspace_never"}) {
    const Tokenizer tokenizer = load(name);
    for (const char* unit : {"a", " ", " \n", "7", "<|im_"}) {
      const std::string text = repeat(unit, 1 << 20) + "x";
      EXPECT_TRUE(tokenizer.decode(tokenizer.encode(text, {.post_process = false})) == text)
          << name << " '" << unit << "'";
    }
  }
}

TEST(Tokenizer, OrdersAMegabyteOfMarks) {
  const Tokenizer tokenizer = load("qwen2");
  const Ids ids = tokenizer.encode(repeat("\u0301\u0323", 1 << 20));
  EXPECT_TRUE(tokenizer.decode(ids) == repeat("\u0323", 1 << 19) + repeat("\u0301", 1 << 19));
}

TEST(Tokenizer, StripsAMegabyteOfSpaceOnce) {
  const Tokenizer tokenizer =
      load_with("/added_tokens/1", R"({"content": " ", "lstrip": true, "rstrip": true})");
  EXPECT_THAT(tokenizer.encode(repeat(" ", 1 << 20), {.post_process = false}),
              ElementsAre(tokenizer.size() - 1));
}

TEST(Tokenizer, GivesARenderedChatOneBos) {
  const Tokenizer tokenizer = load("llama3");
  const Ids ids = tokenizer.encode("<|begin_of_text|>Hi", {.post_process = false});
  EXPECT_EQ(ids, tokenizer.encode("Hi"));
  EXPECT_EQ(std::ranges::count_if(ids, [&](int32_t id) { return tokenizer.is_special(id); }), 1);
}

TEST(Tokenizer, EncodesTheRestOfATextAsInTheWhole) {
  for (const char* name :
       {"llama2", "mistral", "prepend_options", "metaspace_always", "metaspace_never"}) {
    const Tokenizer tokenizer = load(name);
    for (const std::string start : {"<s>", "The\n"}) {
      for (const std::string rest : {"smith", " smith", "\nsmith </s>a", ""}) {
        Ids ids = tokenizer.encode(start);
        const Ids more = tokenizer.encode(rest, {.post_process = false, .after = ids.back()});
        ids.insert(ids.end(), more.begin(), more.end());
        EXPECT_EQ(ids, tokenizer.encode(start + rest)) << name << ": " << start << rest;
      }
    }
  }
}

TEST(Tokenizer, ReadsTheOlderFlagOfMetaspace) {
  const std::string step =
      R"({"type": "Metaspace", "replacement": "▁", "add_prefix_space": false})";
  EXPECT_EQ(load_with("/pre_tokenizer", step, "metaspace_never").encode("The  smith"),
            load("metaspace_never").encode("The  smith"));
  EXPECT_THAT([] { load_with("/pre_tokenizer/add_prefix_space", "false", "mistral"); },
              FailsWith(ErrorCode::kCorrupt, "prepend_scheme is \"first\""));
}

TEST(TokenizerSpec, TellsTheStyleAndThePrefix) {
  const auto spec = [](const std::string& name) {
    return parse_tokenizer_json(read_testdata(name + ".json"));
  };
  EXPECT_EQ(spec("tekken").style, TokenizerStyle::kByteLevel);
  for (const std::string name : {"llama2", "mistral", "metaspace_never"}) {
    EXPECT_EQ(spec(name).style, TokenizerStyle::kSentencePiece) << name;
    EXPECT_EQ(spec(name).adds_space_prefix(), name != "metaspace_never") << name;
  }
}

TEST(Tokenizer, TellsSpecialTokensFromOtherAddedOnes) {
  const Tokenizer tokenizer = load("qwen2");
  const int32_t size = tokenizer.size();
  ASSERT_THAT(tokenizer.encode("<|im_end|><tool_call>"), ElementsAre(size - 2, size - 1));
  EXPECT_TRUE(tokenizer.is_special(size - 2));
  for (const int32_t id : {-1, 0, size - 1, size}) EXPECT_FALSE(tokenizer.is_special(id)) << id;
}

TEST(Tokenizer, DecodesPaddingToNothingAndRefusesNegativeIds) {
  const Tokenizer tokenizer = load("gpt2");
  Ids ids = tokenizer.encode("é");
  ids.insert(ids.begin() + 1, {tokenizer.size(), INT32_MAX});
  EXPECT_EQ(tokenizer.decode(ids), "é");
  EXPECT_THAT([&] { tokenizer.decode(Ids{-1}); }, FailsWith(ErrorCode::kInvalidArgument, "id -1"));
}

TEST(Tokenizer, DecodesAnAddedTokenAsItIsWritten) {
  const Tokenizer tokenizer = load_with("/added_tokens/1/content", R"("<café>")");
  EXPECT_EQ(tokenizer.decode(Ids{tokenizer.size() - 1}), "<café>");
}

TEST(Tokenizer, IgnoresSavedTruncation) {
  EXPECT_EQ(load_with("/truncation", R"({"max_length": 2})").encode("one two three"),
            load("llama3").encode("one two three"));
}

TEST(Tokenizer, IsSharedBetweenThreads) {
  const Tokenizer tokenizer = load("qwen2");
  const std::string text = repeat("Grüße, 123 <|im_end|>\n", 20000);
  std::vector<Ids> results(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (Ids& result : results) threads.emplace_back([&] { result = tokenizer.encode(text); });
  }
  EXPECT_THAT(results, Each(tokenizer.encode(text)));
}

TEST(Tokenizer, NamesTheByteThatIsNotUtf8) {
  const Tokenizer tokenizer = load("gpt2");
  const std::vector<std::pair<std::string_view, std::string>> cases = {
      {"caf\xE9 au lait", "byte 3 (0xE9); save it"},
      {"é\x80", "byte 2"},
      {"cut \xF0\x9F\x98", "byte 4"},
      {"overlong \xC0\xAF", "byte 9"},
      {"overlong \xE0\x9F\xBF", "byte 9"},
      {"overlong \xF0\x8F\xBF\xBF", "byte 9"},
      {"surrogate \xED\xA0\x80", "byte 10"},
      {"too high \xF4\x90\x80\x80", "byte 9"},
      {"\xFF\xFEh\0i\0"sv, "UTF-16"},
      {"\xFE\xFF\x4E\x2D"sv, "UTF-16"},
      {"t\0h\0\xE9\0"sv, "UTF-16"},
  };
  for (const auto& [text, message] : cases) {
    EXPECT_THAT([&] { tokenizer.encode(text); }, FailsWith(ErrorCode::kInvalidArgument, message));
  }
}

struct Edit {
  std::string pointer;
  std::string value;
  std::string message;
};

void expect_refused(ErrorCode code, const std::vector<Edit>& edits,
                    const std::string& name = "llama3") {
  for (const Edit& edit : edits) {
    EXPECT_THAT([&] { load_with(edit.pointer, edit.value, name); }, FailsWith(code, edit.message))
        << edit.pointer << " = " << edit.value;
  }
}

TEST(Tokenizer, ReadsThePrefixSpaceOfVersion2) {
  const Tokenizer tokenizer =
      load_with("/piece_normalizer", R"({"type": "PrefixSpace"})", "gpt2.v2");
  EXPECT_EQ(tokenizer.encode("The smith<|endoftext|>a<|endoftext|> b"),
            load("gpt2").encode(" The smith<|endoftext|> a<|endoftext|> b"));
}

TEST(Tokenizer, RefusesOtherVersionsAndTheirStepsByName) {
  const std::string regex = "/pre_tokenizer/pretokenizers/1/pattern/Regex/";
  expect_refused(ErrorCode::kUnsupported,
                 {{"/version", R"("3.0")", R"(version "3.0")"},
                  {"/model", R"({"type": "WordLevel"})", "model: WordLevel"},
                  {"/piece_normalizer", R"({"type": "Other"})", "piece_normalizer Other"},
                  {"/piece_normalizer", R"({"type": "PrefixSpace"})", "PrefixSpace before Digits"},
                  {"/pre_tokenizer", R"({"type": "Punctuation"})", "pre_tokenizer: Punctuation"},
                  {"/pre_tokenizer", R"({"type": "ByteLevel"})", "ByteLevel as a step"},
                  {"/post_processor", R"({"type": "Other"})", "post_processor: Other"},
                  {"/decoder", R"({"type": "CTC"})", "decoder: CTC"},
                  {regex + "syntax", R"("posix")", "syntax posix"},
                  {regex + "pattern", R"("[^$]+$")", R"("$" in a pattern)"},
                  {regex + "pattern", R"("[a-z--b]")", R"("--" in a pattern)"}},
                 "smollm2.v2");
  expect_refused(ErrorCode::kUnsupported,
                 {{"/piece_normalizer/whitespace_match", R"("any_unicode")", "any_unicode"},
                  {"/pre_tokenizer", R"({"type": "Digits"})", "Digits after Metaspace"}},
                 "mistral.v2");
}

TEST(Tokenizer, RefusesOtherPipelinesByName) {
  const std::string steps = "/pre_tokenizer/pretokenizers/";
  const std::string pattern = steps + "0/pattern/Regex";
  expect_refused(
      ErrorCode::kUnsupported,
      {
          {"/model", R"({"type": "Unigram", "vocab": [["a", -1.5]]})", "Unigram without an unk_id"},
          {"/model", R"({"vocab": {"a": 0}})", "without merges"},
          {"/model/byte_fallback", "true", "byte_fallback"},
          {"/model/dropout", "0.1", "dropout"},
          {"/model/end_of_word_suffix", R"("</w>")", "end_of_word_suffix"},
          {"/normalizer", R"({"type": "NFKC"})", "normalizer: NFKC"},
          {"/normalizer", R"({"type": "Prepend", "prepend": "▁"})", "ByteLevel after Prepend"},
          {"/pre_tokenizer", R"({"type": "Whitespace"})", "pre_tokenizer: Whitespace"},
          {"/pre_tokenizer", "null", "without a ByteLevel"},
          {steps + "2", R"({"type": "Digits"})", "Digits after ByteLevel"},
          {steps + "0/behavior", R"("Removed")", "Removed"},
          {steps + "0/invert", "true", "invert"},
          {pattern, R"("\\h+")", R"("\h")"},
          {pattern, R"("\\p{Han}")", R"("\p{Han}")"},
          {pattern, R"("[a-z&&b]")", R"("&&")"},
          {pattern, R"("[a[b]]")", R"("[")"},
          {pattern, R"("\\d{1,3}+")", R"("}+")"},
          {pattern, R"("(?m:.)a")", R"("(?m:")"},
          {pattern, R"("a*")", "the empty string"},
          {pattern, R"("(a")", "cannot compile"},
          {"/post_processor", R"({"type": "Other"})", "post_processor: Other"},
          {"/post_processor/processors/1/single", "[]", "exactly once"},
          {"/decoder", R"({"type": "WordPiece"})", "decoder: WordPiece"},
          {"/decoder", "null", "decoder: "},
      });
}

TEST(Tokenizer, RefusesOtherSentencePiecePipelinesByName) {
  const std::string normalizers = "/normalizer/normalizers/";
  const std::string decoders = "/decoder/decoders/";
  const std::string metaspace = R"({"type": "Metaspace", "replacement": "▁")";
  expect_refused(
      ErrorCode::kUnsupported,
      {
          {normalizers + "0/prepend", R"("_")", R"(Prepend with the marker "_")"},
          {normalizers + "1/pattern", R"({"Regex": " +"})", "normalizer: Replace of"},
          {normalizers + "1", R"({"type": "NFC"})", "a normalizer that replaces spaces"},
          {normalizers + "2", R"({"type": "Prepend", "prepend": "▁"})", "a second Prepend"},
          {normalizers + "2", R"({"type": "Precompiled"})", "Precompiled"},
          {"/pre_tokenizer", R"({"type": "Digits"})", "Digits in a SentencePiece-style"},
          {"/pre_tokenizer", R"({"type": "Metaspace", "replacement": "_"})",
           "Metaspace with the marker"},
          {"/pre_tokenizer", metaspace + R"(, "prepend_scheme": "last"})", "last"},
          {"/decoder", "null", "decoder: nothing"},
          {"/decoder", R"({"type": "ByteLevel"})", "decoder: ByteLevel"},
          {decoders + "0/content", R"("_")", "decoder: Replace of"},
          {decoders + "2", R"({"type": "Strip"})", "Strip outside the order"},
          {decoders + "3/stop", "1", "Strip of anything but"},
          {decoders + "4", R"({"type": "CTC"})", "CTC"},
      },
      "llama2");
}

TEST(Tokenizer, NamesTheDamageInAFile) {
  const std::string bos = "/post_processor/processors/1/special_tokens/<|begin_of_text|>";
  expect_refused(ErrorCode::kCorrupt,
                 {
                     {"/model", "null", "model: missing"},
                     {"/model/vocab", "[]", "model: "},
                     {"/model/vocab/a", "-1", "-1 is not a token id"},
                     {"/model/vocab/a", "2000000000", "2000000000 is not a token id"},
                     {"/model/vocab/a", R"("7")", "is not a token id"},
                     {"/model/merges/0", R"("a b c")", "not a pair"},
                     {"/model/merges/0", R"(["a"])", "not a pair"},
                     {"/model/merges/0", R"(["a", "nonesuch"])", "nonesuch"},
                     {"/model/merges/0", R"(["~", "^"])", "~^"},
                     {"/added_tokens/0/content", "5", "added_tokens: "},
                     {bos + "/ids/0", "99999", "id 99999"},
                 });
  const std::string file = read_testdata("gpt2.json");
  for (const size_t size : {size_t{0}, file.size() / 2, file.size() - 2}) {
    EXPECT_THAT([&] { Tokenizer::from_json(file.substr(0, size)); },
                FailsWith(ErrorCode::kCorrupt, "cut short"));
  }
}

}  // namespace
}  // namespace ingot::runtime
