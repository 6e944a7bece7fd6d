#pragma once

// The start of a file's text, which tells JSON from prose.

#include <algorithm>
#include <string_view>

namespace ingot::ptq {

struct FileStart {
  std::string_view text;
  bool is_all;  // Whether the file ends with `text`.
  // Whether the file's name ends in .csv or .tsv. That decides only where a few lines could be
  // either a table or prose.
  bool is_named_as_table = false;
};

inline constexpr std::string_view kSpace = " \t\r\n";

// The text without the run of these letters that it begins with.
inline std::string_view after(std::string_view text, std::string_view letters) {
  return text.substr(std::min(text.find_first_not_of(letters), text.size()));
}

// True also for JSON that is damaged or under a title, which must be refused, not learned as prose.
bool is_json(const FileStart& start);

// Whether the JSON begins with a list of messages, which is one record, and not with a list of
// records.
bool begins_with_messages(const FileStart& start);

}  // namespace ingot::ptq
