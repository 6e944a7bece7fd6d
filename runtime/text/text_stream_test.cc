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

TEST(TextStream, JoinedChunksEqualOneDecode) {
  const Tokenizer tokenizer = Tokenizer::from_json(read_file("testdata/tokenizers/gpt2.json"));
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
