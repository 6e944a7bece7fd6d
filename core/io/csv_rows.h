#pragma once

// CSV and its relatives, through libcsv.

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/io/text_stream.h"

namespace ingot {

struct CsvDialect {
  char separator = ',';    // NUL for a table of one column.
  bool is_padded = false;  // Whether spaces around a cell are layout, and no part of its text.
};

struct CsvRow {
  int64_t number = 1;  // As a spreadsheet counts, from 1 and with empty rows.
  int64_t line = 1;    // The one on which it begins.
  std::vector<std::string> cells;
};

// Streams the rows in which some cell holds more than white space. A quote may stand within a cell
// that does not begin with one. Any Error, from `visit` too, names the file and the row.
void for_each_csv_row(TextStream& text, const CsvDialect& dialect,
                      const std::function<void(CsvRow& row)>& visit);

// The same rows of a text's start, to try a dialect on. A row with a misplaced quote is the last,
// and has no cells. Unless the start `is_all` of the text, a row that does not end is left out.
std::vector<CsvRow> first_csv_rows(std::string_view start, bool is_all, const CsvDialect& dialect);

}  // namespace ingot
