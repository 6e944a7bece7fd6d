// Data sets, for training and for calibration.

#include <algorithm>

#include "core/io/file.h"
#include "ptq/data/dataset.h"
#include "tools/fuzz/targets.h"

namespace ingot::fuzz {
namespace {

ptq::DataEncoding encoding_for(const char* pipeline, const char* chat_format) {
  const auto tokenizer =
      runtime::Tokenizer::from_json(read_file(format("testdata/tokenizers/{}.json", pipeline)));
  return {tokenizer, tokenizer.size(), 2, chat_format};
}

// The input's size chooses the tokenizer and the length of a sequence.
void read_for_training(const std::filesystem::path& path, size_t size) {
  static const std::vector<ptq::DataEncoding> kEncodings = {
      encoding_for("smollm2", ""), encoding_for("llama3", ""), encoding_for("llama2", "llama2"),
      encoding_for("mistral", "")};
  const ptq::DataEncoding& encoding = kEncodings[size % kEncodings.size()];
  const auto length = static_cast<int64_t>(2 + size % 29);
  const ptq::Dataset data(path, encoding, {length, 16, path.parent_path()});
  int64_t answers = 0;
  for (int64_t i = 0; i < data.pieces(); ++i) {
    const auto [ids, is_answer] = data.read(data.piece(i));
    expect(ids.size() >= 2 && std::ssize(ids) <= length + 1, "a piece fits a sequence");
    expect(std::ranges::min(ids) >= 0 && std::ranges::max(ids) < encoding.vocabulary,
           "each id is in the vocabulary");
    expect(std::ranges::count(is_answer, true) > 0, "a piece has an answer");
    answers += std::ranges::count(is_answer, true);
  }
  const ptq::Dataset::Summary& summary = data.summary();
  expect(summary.records == 0 || answers == summary.answers, "each answer is in one piece");
  expect(10 * summary.held_out_tokens <= summary.tokens, "at most a tenth is held out");
  const ptq::Passages held_out = data.held_out().passages;
  for (int64_t i = 0; i < held_out.count; ++i)
    expect(held_out.at(i).is_scored.back(), "a passage ends with a token to score");
}

std::vector<std::string> records_seeds() {
  const std::string text = R"({"text": "Bar 7 of the café's metal\nis poured.", "id": null})";
  const std::string pair = R"({"text": "", "prompt": "Say", "completion": " it \ud83d\ude00"})";
  const std::string chat =
      R"({"text": "", "messages": [{"role": "system", "content": "Be brief."},)"
      R"({"role": "user", "content": " Hi</s>", "tool_calls": []},)"
      R"({"role": "assistant", "content": "Hello", "weight": 1}]})";
  std::string many;
  for (int i = 0; i < 12; ++i) many += format("{{\"text\": \"{}\"}}\n", i);
  return {text, pair, chat, many + text,
          format("\xEF\xBB\xBF{}\r\n\r\n{}\n{}\n", text, pair, chat)};
}

void run_records(std::string_view input) {
  const std::filesystem::path path = file_holding(input, "input.jsonl");
  read_for_training(path, input.size());
}

std::vector<std::string> plain_text_seeds() {
  return {"\xEF\xBB\xBFThe café's 12 bars\r\n\r\nare poured <s> at dawn,\rand cool.<|endoftext|>"};
}

void run_plain_text(std::string_view input) {
  const std::filesystem::path path = file_holding(input, "input.txt");
  read_for_training(path, input.size());
}

}  // namespace

const Target kRecords = {records_seeds, run_records};
const Target kPlainText = {plain_text_seeds, run_plain_text};

}  // namespace ingot::fuzz
