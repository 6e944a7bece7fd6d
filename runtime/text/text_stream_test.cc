#include "runtime/text/text_stream.h"

#include <random>

#include "core/io/file.h"
#include "core/testing.h"

namespace ingot::runtime {
namespace {

class TextStreamTest : public ::testing::Test {
 protected:
  // One token for each byte of "😀": F0 9F 98 80.
  const Tokenizer tokenizer_ = Tokenizer::from_json(R"({
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
    "decoder": {"type": "ByteLevel"},
    "model": {"vocab": {"ð": 0, "Ł": 1, "ĺ": 2, "Ģ": 3, "a": 4}, "merges": []}})");
  TextStream stream_{tokenizer_};
};

TEST_F(TextStreamTest, HoldsACharacterBackUntilItIsWhole) {
  for (int i = 0; i < 3; ++i) EXPECT_EQ(stream_.push(i), "");
  EXPECT_EQ(stream_.push(3), "😀");
  EXPECT_EQ(stream_.flush(), "");
}

TEST_F(TextStreamTest, FlushesAnUnfinishedCharacterAsOneReplacement) {
  stream_.push(0);
  stream_.push(1);
  EXPECT_EQ(stream_.flush(), "\uFFFD");
  EXPECT_EQ(stream_.flush(), "");
}

TEST_F(TextStreamTest, DoesNotHoldBackWhatCanNeverBeWhole) {
  EXPECT_EQ(stream_.push(3), "\uFFFD");
  EXPECT_EQ(stream_.push(0), "");
  EXPECT_EQ(stream_.push(4), "\uFFFDa");
}

Tokenizer load(const std::string& name) {
  return Tokenizer::from_json(read_file("testdata/tokenizers/" + name + ".json"));
}

TEST(TextStream, KeepsTheLeadingSpaceOnlyOfAContinuation) {
  for (const char* name : {"llama2", "mistral", "metaspace_always"}) {
    const Tokenizer tokenizer = load(name);
    const std::vector<int32_t> tokens = tokenizer.encode("a smith", {.post_process = false});
    for (const bool continuation : {false, true}) {
      TextStream stream(tokenizer, {.continuation = continuation});
      for (int use = 0; use < 2; ++use) {
        std::string joined;
        for (const int32_t token : tokens) joined += stream.push(token);
        EXPECT_EQ(joined + stream.flush(), continuation ? " a smith" : "a smith") << name;
      }
    }
  }
}

TEST(TextStream, HoldsByteTokensBackUntilTheirRunEnds) {
  constexpr int32_t kEos = 2;
  constexpr int32_t kByteZero = 3;
  TextStream stream(load("llama2"));
  for (const int byte : {0xC3, 0xB1}) EXPECT_EQ(stream.push(kByteZero + byte), "");
  EXPECT_EQ(stream.push(kEos), "ñ</s>");
  for (const int byte : {0xC3, 0xB1, 0xC3}) EXPECT_EQ(stream.push(kByteZero + byte), "");
  EXPECT_EQ(stream.flush(), "\uFFFD\uFFFD\uFFFD");
}

TEST(TextStream, JoinedChunksEqualOneDecode) {
  const Tokenizer tokenizer = load("gpt2");
  TextStream stream(tokenizer);
  std::mt19937 random(1);
  std::uniform_int_distribution<int32_t> any_id(0, tokenizer.size() + 8);
  for (int round = 0; round < 2000; ++round) {
    std::vector<int32_t> tokens(round % 24);
    std::string joined;
    for (int32_t& token : tokens) {
      token = any_id(random);
      const std::string chunk = stream.push(token);
      ASSERT_NO_THROW(tokenizer.encode(chunk)) << "a chunk must be valid UTF-8";
      joined += chunk;
    }
    ASSERT_EQ(joined + stream.flush(), tokenizer.decode(tokens));
  }
}

}  // namespace
}  // namespace ingot::runtime
