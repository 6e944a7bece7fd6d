#include "ptq/calibration_data.h"

#include <algorithm>
#include <sstream>

#include "core/arithmetic.h"
#include "core/io/json.h"
#include "core/io/text_file.h"
#include "core/names.h"

namespace ingot::ptq {
namespace {

std::string field_of(const std::string& line, const std::string& column) {
  const Json record = parse_json_object(line);
  if (!record.contains(column)) {
    std::string fields;
    for (const auto& item : record.items()) fields += format(" '{}'", item.key());
    fail(ErrorCode::kInvalidArgument, "no field '{}'; name the text's column, from{:.200}", column,
         fields);
  }
  require(record[column].is_string(), "'{}' is {}, not text", column, record[column].type_name());
  return record[column];
}

}  // namespace

std::string read_calibration_text(const std::filesystem::path& path,
                                  const std::optional<std::string>& column) {
  std::string contents = read_text_file(path);
  const std::string extension = lower_case(path.extension().string());
  if (!column && extension != ".jsonl" && extension != ".ndjson" && extension != ".json")
    return contents;
  std::istringstream lines(contents);
  std::string text;
  int64_t number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    if (line.find_first_not_of(" \t\r") == std::string::npos) continue;
    const std::string field =
        with_subject(format("{}, line {} (JSONL has one object a line)", path.string(), number),
                     [&] { return field_of(line, column.value_or("text")); });
    if (!field.empty()) text.append(text.empty() ? "" : "\n\n").append(field);
  }
  return text;
}

std::string excerpts(std::string text, int64_t count, int64_t bytes) {
  const int64_t stride = std::ssize(text) / count;
  if (stride <= bytes) return text;
  const auto character_at = [&](int64_t index) {
    while (index < std::ssize(text) && (text[index] & 0xC0) == 0x80) ++index;
    return text.begin() + index;
  };
  std::string kept;
  for (int64_t i = 0; i < count; ++i)
    kept.append(character_at(i * stride), character_at(i * stride + bytes)) += '\n';
  return kept;
}

Windows cut_windows(std::span<const int32_t> tokens, int64_t count, int64_t length) {
  require(count >= 1 && length >= 1, "calibration cannot take {} windows of {} tokens", count,
          length);
  const int64_t total = std::ssize(tokens);
  const int64_t stride = std::max(length, total / count);
  Windows windows;
  for (int64_t i = 0; i < std::min(count, ceil_div(total, length)); ++i) {
    const auto window = tokens.subspan(i * stride, std::min(length, total - i * stride));
    windows.emplace_back(window.begin(), window.end());
  }
  return windows;
}

Windows without_padding(const Windows& padded, const std::vector<std::vector<uint8_t>>& masks) {
  require(std::ranges::equal(padded, masks, [](auto& a, auto& b) { return a.size() == b.size(); }),
          "each token needs an entry in the mask");
  Windows windows;
  for (size_t i = 0; i < padded.size(); ++i) {
    std::vector<int32_t> window;
    for (size_t at = 0; at < padded[i].size(); ++at) {
      if (masks[i][at] != 0) window.push_back(padded[i][at]);
    }
    if (!window.empty()) windows.push_back(std::move(window));
  }
  require(!windows.empty(), "the calibration batch is all padding");
  return windows;
}

}  // namespace ingot::ptq
