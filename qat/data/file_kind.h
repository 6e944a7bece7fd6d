#pragma once

// Tells records from prose, by the start of a file's text.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/io/csv_rows.h"

namespace ingot::qat {

struct FileStart {
  std::string_view text;
  bool is_all;  // Whether the file ends with `text`.
  // Whether the file's name ends in .csv or .tsv. That decides only where a few lines could be
  // either a table or prose.
  bool is_named_as_table = false;
};

// True also for JSON that is damaged or under a title, which must be refused, not learned as prose.
bool is_json(const FileStart& start);

// Whether the JSON begins with a list of messages, which is one record, and not with a list of
// records.
bool begins_with_messages(const FileStart& start);

struct TableShape {
  CsvDialect dialect;
  int64_t header_row;  // As CsvRow counts. The rows above it are titles.
};

// Also finds a table whose columns no layout has.
std::optional<TableShape> find_table(const FileStart& start,
                                     const std::optional<std::string>& text_column);

}  // namespace ingot::qat
