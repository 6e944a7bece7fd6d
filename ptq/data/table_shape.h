#pragma once

// Tells a table from prose, and finds its separator and its header.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/io/csv_rows.h"
#include "ptq/data/file_start.h"

namespace ingot::ptq {

struct TableShape {
  CsvDialect dialect;
  int64_t header_row;  // As CsvRow counts. The rows above it are titles.
};

// The columns that the caller would read.
struct KnownColumns {
  std::optional<std::string> text_column;
  bool (*has)(std::string_view name);  // Any others.
};

// Also finds a table with none of those.
std::optional<TableShape> find_table(const FileStart& start, const KnownColumns& columns);

}  // namespace ingot::ptq
