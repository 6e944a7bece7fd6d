#include "ptq/data/file_start.h"

#include <algorithm>

#include "core/error.h"
#include "core/io/json_records.h"

namespace ingot::ptq {
namespace {

constexpr size_t kNotFound = std::string_view::npos;
// Lines that are no JSON may be a title, comments or a code fence. A file of records may have this
// many, and one more for every ten values.
constexpr int64_t kStrayLines = 3;

// Whether an object begins here, perhaps within lists. Python's single quotes count too.
bool opens_object(std::string_view text) {
  text = after(text, "[ \t\r\n");
  if (!text.starts_with('{')) return false;
  text = after(text.substr(1), kSpace);
  if (text.starts_with('}')) return true;
  if (!text.starts_with('"') && !text.starts_with('\'')) return false;
  const size_t end = text.find(text[0], 1);
  return end != kNotFound && after(text.substr(end + 1), kSpace).starts_with(':');
}

// Whether the text is only lists of strings or numbers, such as token ids.
bool is_plain_lists(std::string_view text) {
  if (!after(text, kSpace).starts_with('[')) return false;
  while (!(text = after(text, "[],0123456789.- \t\r\n")).empty()) {
    if (text[0] != '"') return false;
    size_t end = 1;
    while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return true;
}

}  // namespace

bool is_json(const FileStart& start) {
  std::string_view rest = after(start.text, kSpace);
  if (is_plain_lists(rest)) return true;
  int64_t values = 0;
  int64_t stray_lines = 0;
  size_t json_bytes = 0;
  for (; !rest.empty(); rest = after(rest, ", \t\r\n")) {
    if ((rest[0] != '{' && rest[0] != '[') || !opens_object(rest)) {
      if (++stray_lines > kStrayLines + values) return false;
      rest.remove_prefix(std::min(rest.find_first_of("\r\n"), rest.size()));
      continue;
    }
    JsonScanner scanner;
    const size_t bytes = scanner.scan(rest);
    rest.remove_prefix(bytes);
    // Prose that begins by quoting some JSON goes on with words.
    const bool more_json = after(rest, kSpace).find_first_of("{}[]\"") == 0;
    if (values == 0 && stray_lines == 0 && (!scanner.is_whole() || more_json)) return true;
    json_bytes += bytes;
    ++values;
  }
  return 2 * json_bytes > after(start.text, kSpace).size() &&
         stray_lines <= kStrayLines + values / 10;
}

bool begins_with_messages(const FileStart& start) {
  const std::string_view text = after(start.text, kSpace);
  if (!text.starts_with('[')) return false;
  std::string_view item = after(text.substr(1), kSpace);
  if (!item.starts_with('{')) return false;
  JsonScanner scanner;
  item = item.substr(0, scanner.scan(item));
  try {
    RecordJson first = parse_record_json(item);
    return (first.contains("role") && first.contains("content")) ||
           (first.contains("from") && first.contains("value"));
  } catch (const Error&) {
    return item.starts_with("{\"role\":") || item.starts_with("{\"from\":");
  }
}

}  // namespace ingot::ptq
