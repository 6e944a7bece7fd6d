// A tokenizer.json, the tables that an .ingot file stores beside it, and text.

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <set>

#include "core/io/file.h"
#include "core/io/json.h"
#include "runtime/text/tokenizer.h"
#include "tools/fuzz/targets.h"

namespace ingot::fuzz {
namespace {

using runtime::Tokenizer;

// The first ones give any text back unchanged. SmolLM2 lacks some bytes, and others normalize.
constexpr std::array kPipelines = {
    "gpt2",   "llama3",  "tekken",          "smollm2",          "qwen2",          "options",
    "llama2", "mistral", "prepend_options", "metaspace_always", "metaspace_never"};
constexpr size_t kLossless = 3;

constexpr std::string_view kSample =
    "<s> The cafe\u0301's  2024 in the\r\n\u4E2D\U0001F600<|endoftext|><|im_end|> ";

std::string json_of(const char* pipeline) {
  return read_file(format("testdata/tokenizers/{}.json", pipeline));
}

// With a few merges and the tokens that they need, so that most of what is left is settings.
std::string shortened(const char* pipeline) {
  constexpr int kMerges = 8;
  Json file = parse_json_object(json_of(pipeline));
  Json& model = file["model"];
  model["merges"].get_ref<Json::array_t&>().resize(kMerges);
  std::set<std::string> kept = {"<unk>", "<0xE4>", "<0xB8>", "<0xAD>"};
  for (const auto& [left, right] : runtime::parse_tokenizer_json(file.dump()).bpe.merges)
    kept.insert({left, right, left + right});
  for (const Json& token : file["added_tokens"])
    kept.insert(token.at("content").get<std::string>());
  if (model["unk_token"].is_string()) kept.insert(model["unk_token"].get<std::string>());
  Json vocabulary = {{"last", 999}};  // Keeps the ids of the post-processor in range.
  for (const auto& [token, id] : model["vocab"].items()) {
    if (kept.contains(token)) vocabulary[token] = id;
  }
  model["vocab"] = vocabulary;
  return file.dump();
}

// Returns the text that comes back.
std::string round_trip(const Tokenizer& tokenizer, std::string_view text,
                       runtime::EncodeOptions options) {
  const std::vector<int32_t> ids = tokenizer.encode(text, options);
  expect(std::ranges::all_of(ids, [&](int32_t id) { return id >= 0 && id < tokenizer.size(); }),
         "each id is in the vocabulary");
  std::string decoded = tokenizer.decode(ids);
  static_cast<void>(Json(decoded).dump());  // Throws unless it is UTF-8.
  return decoded;
}

std::vector<std::string> tokenizer_seeds() {
  std::vector<std::string> seeds;
  for (const char* pipeline : kPipelines) seeds.push_back(shortened(pipeline));
  for (const char* pipeline : {"llama3.v2", "mistral.v2"}) seeds.push_back(shortened(pipeline));
  return seeds;
}

void run_tokenizer(std::string_view input) {
  const Tokenizer built = Tokenizer::from_json(input);
  round_trip(built, kSample, {.parse_special = false, .after = 1});
  round_trip(built, kSample, {});
  expect(Tokenizer::from_json(input, built.tables()).encode(kSample) == built.encode(kSample),
         "stored tables give the same ids");
}

constexpr std::string_view kAnyJson = "{}";

std::vector<std::string> tables_seeds() {
  std::vector<std::string> seeds;
  for (const char* pipeline : {"llama3", "options", "llama2"}) {
    const Tensor tables = Tokenizer::from_json(shortened(pipeline)).tables();
    seeds.emplace_back(static_cast<const char*>(tables.address()), tables.byte_size());
  }
  return seeds;
}

// Past the tables' checksum, which anyone can compute. It is spelled as in vocabulary.cc; if that
// changes, the seeds are refused.
void run_tables(std::string_view input) {
  uint64_t checksum = XXH3_64bits_withSeed(kAnyJson.data(), kAnyJson.size(), 1);
  if (input.size() < sizeof checksum) return;
  Tensor tables = Tensor::empty(DType::kI32, {std::ssize(input) / 4});
  std::memcpy(tables.address(), input.data(), tables.byte_size());
  const auto rest = tables.bytes().subspan(sizeof checksum);
  checksum = XXH3_64bits_withSeed(rest.data(), rest.size(), checksum);
  std::memcpy(tables.address(), &checksum, sizeof checksum);
  round_trip(Tokenizer::from_json(kAnyJson, tables), kSample, {});
}

std::vector<std::string> text_seeds() {
  std::vector<std::string> seeds;
  for (size_t i = 0; i < kPipelines.size(); ++i)
    seeds.push_back(std::string(1, static_cast<char>(i)).append(kSample));
  return seeds;
}

// The first byte chooses the tokenizer. The rest is read as ids, and as text.
void run_text(std::string_view input) {
  static const std::vector<Tokenizer> kTokenizers = [] {
    std::vector<Tokenizer> all;
    for (const char* pipeline : kPipelines) all.push_back(Tokenizer::from_json(json_of(pipeline)));
    return all;
  }();
  if (input.empty()) return;
  const auto choice = static_cast<uint8_t>(input[0]);
  const size_t pipeline = choice % kTokenizers.size();
  const Tokenizer& tokenizer = kTokenizers[pipeline];
  const std::string_view text = input.substr(1);

  std::vector<int32_t> ids;
  for (size_t i = 0; i + 1 < text.size(); i += 2)
    ids.push_back((text[i] & 3) * 256 + static_cast<uint8_t>(text[i + 1]));
  static_cast<void>(Json(tokenizer.decode(ids, {.continuation = choice >= 64})).dump());

  const std::string decoded =
      round_trip(tokenizer, text, {.post_process = false, .parse_special = choice < 128});
  expect(pipeline >= kLossless || decoded == text, "the text comes back");
}

}  // namespace

const Target kTokenizer = {tokenizer_seeds, run_tokenizer};
const Target kTables = {tables_seeds, run_tables};
const Target kText = {text_seeds, run_text};

}  // namespace ingot::fuzz
