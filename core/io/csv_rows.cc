#include "core/io/csv_rows.h"

#include <csv.h>

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/io/limits.h"

namespace ingot {
namespace {

// Of one row. A spreadsheet has at most 16,384 columns, and a cell takes 32 bytes even if empty.
constexpr int64_t kMostCells = 100'000;

// libcsv calls back from C, so rows are gathered there, and visited once it has returned.
class Parser {
 public:
  explicit Parser(const CsvDialect& dialect) {
    csv_init(&csv_, kStrict);
    csv_set_delim(&csv_, dialect.separator);
    csv_set_blk_size(&csv_, 1 << 16);
    if (!dialect.is_padded) csv_set_space_func(&csv_, [](unsigned char) { return 0; });
  }
  Parser(const Parser&) = delete;
  ~Parser() { csv_free(&csv_); }

  // Each returns false at a misplaced quote.
  bool parse(std::string_view block) {
    while (true) {
      block.remove_prefix(csv_parse(&csv_, block.data(), block.size(), on_cell, on_row, this));
      if (block.empty()) return true;
      if (csv_error(&csv_) != CSV_EPARSE) throw std::bad_alloc();
      if (csv_.quoted != 0) return false;
      // This quote is text, as in `a 5" bolt`. Lenience throughout would let a cell that begins
      // with a quote take in the rows that follow.
      csv_set_opts(&csv_, CSV_REPALL_NL);
      block.remove_prefix(csv_parse(&csv_, block.data(), 1, on_cell, on_row, this));
      csv_set_opts(&csv_, kStrict);
    }
  }
  bool finish() { return csv_fini(&csv_, on_cell, on_row, this) == 0; }

  std::vector<CsvRow> take_rows() { return std::exchange(rows_, {}); }
  const CsvRow& open_row() const { return row_; }
  size_t open_cell_bytes() const { return csv_.entry_pos; }

 private:
  static constexpr unsigned char kStrict = CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL;

  static void on_cell(void* bytes, size_t size, void* self) {
    static_cast<Parser*>(self)->row_.cells.emplace_back(
        std::string_view(static_cast<char*>(bytes), size));
  }

  static void on_row(int line_end, void* self) { static_cast<Parser*>(self)->end_row(line_end); }

  void end_row(int line_end) {
    if (line_end >= 0) lines_end_in_return_ = line_end == '\r';
    CsvRow next = {row_.number + 1, row_.line + 1};
    bool is_blank = true;
    for (std::string& cell : row_.cells) {
      if (lines_end_in_return_) std::ranges::replace(cell, '\r', '\n');
      next.line += std::ranges::count(cell, '\n');
      is_blank = is_blank && cell.find_first_not_of(" \t") == std::string::npos;
    }
    if (!is_blank) rows_.push_back(std::move(row_));
    row_ = std::move(next);
  }

  csv_parser csv_ = {};
  CsvRow row_;
  std::vector<CsvRow> rows_;
  bool lines_end_in_return_ = false;
};

void check_limits(const CsvRow& row, size_t more_bytes) {
  limits::check(row.cells.size(), kMostCells, "cells");
  for (const std::string& cell : row.cells) more_bytes += cell.size();
  limits::check(more_bytes, limits::kRecordBytes, "bytes");
}

void naming_row(std::string_view file, const CsvRow& row, const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    fail(error.code(), "{}, row {}{}: {}", file, row.number,
         row.line == row.number ? "" : format(" (line {})", row.line), error.what());
  }
}

}  // namespace

void for_each_csv_row(TextStream& text, const CsvDialect& dialect,
                      const std::function<void(CsvRow& row)>& visit) {
  Parser parser(dialect);
  for (bool has_ended = false; !has_ended;) {
    const std::string_view block = text.read();
    has_ended = block.empty();
    const bool is_valid = has_ended ? parser.finish() : parser.parse(block);
    for (CsvRow& row : parser.take_rows()) {
      naming_row(text.name(), row, [&] {
        check_limits(row, 0);
        visit(row);
      });
    }
    naming_row(text.name(), parser.open_row(), [&] {
      check_limits(parser.open_row(), parser.open_cell_bytes());
      if (is_valid) return;
      fail(ErrorCode::kCorrupt,
           "a cell begins with a quote, and {}. Such a cell must end with a quote, and each quote "
           "within it must be doubled",
           has_ended ? "the file ends within it" : "goes on after the next one");
    });
  }
}

std::vector<CsvRow> first_csv_rows(std::string_view start, bool is_all, const CsvDialect& dialect) {
  Parser parser(dialect);
  const bool is_valid = parser.parse(start) && (!is_all || parser.finish());
  std::vector<CsvRow> rows = parser.take_rows();
  if (!is_valid) rows.push_back({parser.open_row().number, parser.open_row().line});
  return rows;
}

}  // namespace ingot
