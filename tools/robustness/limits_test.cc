// Input at each limit is taken, and input past it is refused under a cap on memory and time. Those
// of PyTorch files are in pytorch_file_test.cc.

#include "core/io/limits.h"

#include "core/io/file.h"
#include "core/io/limits_testing.h"
#include "core/io/safetensors.h"
#include "ptq/recipe.h"
#include "runtime/model/hugging_face.h"
#include "runtime/text/tokenizer.h"

namespace ingot {
namespace {

using namespace ingot::testing;
using runtime::Tokenizer;

namespace fs = std::filesystem;

// Real files pass through a growing string, or become a tree of JSON.
constexpr rlim_t kRoomToRead = 256;

class Limits : public ::testing::Test {
 protected:
  ~Limits() override { fs::remove_all(folder_); }

  fs::path file(const std::string& name, std::string_view bytes) const {
    write_file(folder_ / name, bytes);
    return folder_ / name;
  }

  fs::path safetensors(const std::string& header, uint64_t length = 0) const {
    if (length == 0) length = header.size();
    fs::path path = file("x", std::string(reinterpret_cast<const char*>(&length), 8) + header);
    fs::resize_file(path, 8 + length);
    return path;
  }

  static std::string empty_tensor(const std::string& name, int64_t dimensions = 1) {
    return format(R"("{}":{{"dtype":"U8","shape":[0{}],"data_offsets":[0,0]}})", name,
                  repeated(",1", dimensions - 1));
  }

  static std::string patched(const char* path, const char* pointer, const Json& value) {
    Json json = parse_json_object(read_file(path));
    json[Json::json_pointer(pointer)] = value;
    return json.dump();
  }
  static Tokenizer tokenizer_with(const char* pointer, const Json& value) {
    return Tokenizer::from_json(patched("testdata/tokenizers/llama3.json", pointer, value));
  }

  fs::path folder_ = scratch_folder();
};

TEST_F(Limits, HeaderSize) {
  const fs::path path = safetensors("{", limits::kHeaderBytes + 1);
  expect_cheap_refusal([&] { read_safetensors(path); }, "x: .*100000000 bytes", kRoomToRead);

  const fs::path config = file("config.json", std::string(1 << 20, ' '));
  fs::resize_file(config, limits::kHeaderBytes + 1);
  expect_cheap_refusal([&] { runtime::read_hugging_face_folder(folder_); },
                       "config.json: .*100000000 bytes");
  expect_cheap_refusal([&] { ptq::read_recipe(config); }, "config.json: .*100000000 bytes");
}

TEST_F(Limits, Nesting) {
  const auto nested = [](int64_t depth) {
    return "{\"a\":" + std::string(depth - 1, '[') + std::string(depth - 1, ']') + "}";
  };
  EXPECT_EQ(parse_json_object(nested(limits::kJsonDepth)).size(), 1U);
  EXPECT_EQ(parse_json_object(R"({"\\": "\")" + std::string(99, '[') + "\"}").size(), 1U);
  for (const int64_t depth : {limits::kJsonDepth + 1, int64_t{10'000'000}}) {
    const std::string text = nested(depth);
    expect_cheap_refusal([&] { parse_json_object(text); }, "64 levels");
    expect_cheap_refusal([&] { ptq::parse_recipe("{\"rules\"" + text.substr(4)); }, "recipe",
                         kRoomToRead);
  }
}

TEST_F(Limits, JsonValues) {
  const std::string text = "{\"a\":[" + repeated("[],", limits::kJsonValues) + "0]}";
  expect_cheap_refusal([&] { parse_json_object(text); }, "8000000 JSON values");
}

TEST_F(Limits, TensorCount) {
  std::string header = "{" + empty_tensor("first");
  for (int64_t i = 1; i < limits::kTensors; ++i) header += "," + empty_tensor(std::to_string(i));
  const fs::path path = safetensors(header + "," + empty_tensor("last") + "}");
  expect_cheap_refusal([&] { read_safetensors(path); }, "200000 tensors", kRoomToRead);
  EXPECT_EQ(std::ssize(read_safetensors(safetensors(header + "}")).tensors), limits::kTensors);
}

TEST_F(Limits, DimensionsAndNames) {
  const auto read = [&](int64_t name_bytes, int64_t dimensions) {
    const std::string entry = empty_tensor(std::string(name_bytes, 'n'), dimensions);
    return read_safetensors(safetensors("{" + entry + "}")).tensors;
  };
  EXPECT_EQ(read(limits::kNameBytes, limits::kDimensions).size(), 1U);
  expect_cheap_refusal([&] { read(1, limits::kDimensions + 1); }, "tensor n: .*8 dimensions");
  expect_cheap_refusal([&] { read(limits::kNameBytes + 1, 1); }, "1000 bytes in its name");
}

TEST_F(Limits, LayersWidthsAndContext) {
  const auto spec_with = [](const char* pointer, int64_t value) {
    return runtime::spec_of_config(
        Json::parse(patched("testdata/tiny_mistral/config.json", pointer, value)));
  };
  EXPECT_EQ(spec_with("/num_hidden_layers", limits::kLayers).layers(), limits::kLayers);
  EXPECT_EQ(spec_with("/max_position_embeddings", limits::kContext).max_positions,
            limits::kContext);
  for (const auto& [pointer, limit] : {std::pair("/num_hidden_layers", limits::kLayers),
                                       {"/max_position_embeddings", limits::kContext},
                                       {"/vocab_size", limits::kExtent},
                                       {"/hidden_size", limits::kExtent},
                                       {"/intermediate_size", limits::kExtent},
                                       {"/head_dim", limits::kExtent}}) {
    for (const int64_t value : {limit + 1, INT64_MAX})
      expect_cheap_refusal([&] { spec_with(pointer, value); }, format("must be 1 to {}", limit));
  }
}

TEST_F(Limits, Tokenizer) {
  const char* ids = "/post_processor/processors/1/special_tokens/<|begin_of_text|>/ids";
  EXPECT_EQ(std::ssize(tokenizer_with(ids, std::vector(limits::kFrameTokens, 1)).encode("")),
            limits::kFrameTokens);
  expect_cheap_refusal([&] { tokenizer_with(ids, std::vector(limits::kFrameTokens + 1, 1)); },
                       "64 tokens around a text");
  expect_cheap_refusal([] { tokenizer_with("/model/vocab/a", limits::kTokenIds); },
                       "4194304 is not a token id");
  expect_cheap_refusal(
      [] { tokenizer_with("/added_tokens/0/content", std::string(limits::kNameBytes + 1, 'a')); },
      "1000 bytes in a token");
  const Json steps = {
      {"type", "Sequence"},
      {"pretokenizers", std::vector(limits::kPreTokenizerSteps + 1, Json{{"type", "Digits"}})}};
  expect_cheap_refusal([&] { tokenizer_with("/pre_tokenizer/pretokenizers/0", steps); },
                       "64 pre_tokenizer steps");
}

TEST_F(Limits, APatternMayBacktrackOverALongRunButNotWithoutEnd) {
  const char* pattern = "/pre_tokenizer/pretokenizers/0/pattern/Regex";
  const Tokenizer endless = tokenizer_with(pattern, "(a|aa)+$");
  expect_cheap_refusal([&] { endless.encode(std::string(200, 'a') + "!"); }, "match limit");

  // Each space starts a match that fails at the end of the run.
  const Tokenizer trailing = tokenizer_with(pattern, R"(\s+$)");
  const std::string text = std::string(5000, ' ') + "x";
  EXPECT_EQ(trailing.decode(trailing.encode(text, {.post_process = false})), text);
}

}  // namespace
}  // namespace ingot
