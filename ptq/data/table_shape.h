#pragma once

// Tells a table from prose, and finds its separator and its header.

#include <cstdint>
#include <optional>
#include <string>

#include "core/io/csv_rows.h"
#include "ptq/data/file_start.h"

namespace ingot::ptq {

struct TableShape {
  CsvDialect dialect;
  int64_t header_row;  // As CsvRow counts. The rows above it are titles.
};

// Also finds a table whose columns no layout has.
std::optional<TableShape> find_table(const FileStart& start,
                                     const std::optional<std::string>& text_column);

}  // namespace ingot::ptq
