#include "ptq/data/table_shape.h"

#include <algorithm>
#include <span>
#include <vector>

#include "ptq/data/fields.h"
#include "ptq/data/messages.h"

namespace ingot::ptq {
namespace {

constexpr size_t kNone = std::string_view::npos;
// The most rows above a header that names a layout's field, and above any other header.
constexpr int64_t kTitleRows = 10;
constexpr int64_t kTitleRowsOfUnknown = 3;

using Rows = std::span<const CsvRow>;

bool is_filled(const std::string& cell) { return !after(cell, kSpace).empty(); }

int64_t filled_cells(const CsvRow& row) { return std::ranges::count_if(row.cells, is_filled); }

// Prose has a space after each comma, and what a program exports has none.
bool is_padded(const CsvRow& row) {
  return row.cells.size() > 1 &&
         std::any_of(row.cells.begin() + 1, row.cells.end(),
                     [](const auto& cell) { return cell.starts_with(' '); });
}

// Whether the cells could be the names of columns, of at most this many words each.
bool has_names(const CsvRow& row, int64_t words) {
  return std::ranges::all_of(row.cells, [&](std::string_view cell) {
    cell = after(cell, kSpace);
    cell = cell.substr(0, cell.find_last_not_of(' ') + 1);
    return cell.empty() ||
           (std::ranges::count(cell, ' ') < words && cell.find_last_of(".!?") != cell.size() - 1 &&
            cell.find_first_of("{}<>=") == kNone && !after(cell, "0123456789").empty());
  });
}

// Whether some separator is neither followed by a space nor within a number, as in "1,000".
bool has_bare_separator(const CsvRow& row, char separator) {
  for (size_t i = 1; i < row.cells.size(); ++i) {
    const std::string& cell = row.cells[i];
    const bool has_three_digits = cell.size() - after(cell, "0123456789").size() == 3;
    const bool in_number = separator == ',' && has_three_digits && !row.cells[i - 1].empty() &&
                           row.cells[i - 1].back() >= '0' && row.cells[i - 1].back() <= '9';
    if (!cell.empty() && (separator == '\t' || cell[0] != ' ') && !in_number) return true;
  }
  return false;
}

// Whether at least this many in ten of the rows pass.
bool tenths_pass(Rows rows, int64_t tenths, const std::function<bool(const CsvRow&)>& passes) {
  return 10 * std::ranges::count_if(rows, passes) >= tenths * std::ssize(rows);
}

// The start of a file as one separator cuts it.
class Candidate {
 public:
  Candidate(const FileStart& start, char separator, const KnownColumns& columns)
      : start_(start),
        separator_(separator),
        text_column_(columns.text_column),
        is_other_column_(columns.has),
        rows_(first_csv_rows(start.text, start.is_all, {separator})) {}

  // A header that names a layout's field makes a table even of damaged rows, whose fault is then
  // named.
  std::optional<TableShape> with_known_header() const {
    int64_t widest_title = 0;
    for (int64_t i = 0; i < std::min(std::ssize(rows_), kTitleRows); ++i) {
      const CsvRow& row = rows_[i];
      const int64_t known =
          std::ranges::count_if(row.cells, [&](const auto& cell) { return is_known(cell); });
      const bool is_title = filled_cells(row) == 1 && i + 1 < std::ssize(rows_) &&
                            !row.cells.empty() && is_filled(row.cells[0]) &&
                            filled_cells(rows_[i + 1]) > 1;
      if (known > 0 && row.cells.size() > 1 && !is_title &&
          (known > 1 || filled_cells(row) > widest_title) && heads_table(i, known)) {
        return TableShape{{separator_, is_padded(row)}, row.number};
      }
      widest_title = std::max(widest_title, filled_cells(row));
    }
    return std::nullopt;
  }

  // Without a known name, only rows of one width tell a table, and separators that prose would not
  // have.
  std::optional<TableShape> with_any_header() const {
    for (int64_t i = 0; i < std::min(std::ssize(rows_), kTitleRowsOfUnknown + 1); ++i) {
      const CsvRow& first = rows_[i];
      const Rows rest = Rows(rows_).subspan(i + 1);
      if (filled_cells(first) < 2 || rest.empty()) continue;
      const bool is_header =
          has_names(first, 3) && !is_padded(first) && has_bare_separator(first, separator_);
      // Under a header, a table that was typed may have separators that lack their quotes.
      const auto as_wide = [&](const CsvRow& row) {
        return row.cells.size() == first.cells.size();
      };
      const auto is_cut = [](const CsvRow& row) { return filled_cells(row) > 1; };
      const bool is_regular =
          tenths_pass(rest, 9, as_wide) || (is_header && i == 0 && tenths_pass(rest, 9, is_cut));
      const bool is_bare = tenths_pass(Rows(rows_).subspan(i), 9, [&](const CsvRow& row) {
        return filled_cells(row) > 1 && has_bare_separator(row, separator_);
      });
      // The less it looks like a table's top, the more rows must agree.
      const bool has_enough = std::ssize(rest) >= (i == 0 ? 1 : 2) * (is_header ? 1 : 2 + i);
      if (is_regular && (start_.is_named_as_table || (has_enough && (is_header || is_bare))))
        return TableShape{{separator_, is_padded(first)}, first.number};
    }
    return std::nullopt;
  }

  std::optional<TableShape> with_one_column() const {
    const int64_t rows = std::min(std::ssize(rows_), start_.is_named_as_table ? kTitleRows : 1);
    for (int64_t i = 0; i < rows; ++i) {
      if (rows_[i].cells.size() == 1 && is_known(rows_[i].cells[0]) && heads_column(i))
        return TableShape{{separator_}, rows_[i].number};
    }
    return std::nullopt;
  }

 private:
  bool is_known(std::string_view name) const {
    name = after(name, " \"");
    name = name.substr(0, name.find('"'));
    return (text_column_ && is_named(name, {*text_column_})) || is_other_column_(name);
  }

  bool heads_table(int64_t index, int64_t known) const {
    const CsvRow& header = rows_[index];
    // Bars also make Markdown's tables, and special tokens such as <|user|>.
    if (separator_ == '|' &&
        (index > 1 || !is_filled(header.cells[0]) || header.cells[0].ends_with('<')))
      return false;
    if (start_.is_named_as_table) return true;
    const std::vector<CsvRow> rows =
        first_csv_rows(start_.text, start_.is_all, {separator_, is_padded(header)});
    Rows rest = Rows(rows).subspan(std::min(index + 1, std::ssize(rows)));
    if (known > 1 && rest.size() > 1) rest = rest.first(rest.size() - 1);  // It may be a footer.
    const auto as_wide = [&](const CsvRow& row) { return row.cells.size() == header.cells.size(); };
    const bool is_separated =
        tenths_pass(rest, 9, [](const CsvRow& row) { return row.cells.size() != 1; });
    if (!is_padded(header)) return is_separated || (index == 0 && filled_cells(header) > 1);
    // A sentence may have such words between its commas, so the rows must look like a table's too.
    const bool is_all_known = index == 0 && known > 1 && known == filled_cells(header);
    return !rest.empty() && is_separated && has_names(header, known > 1 ? 3 : 1) &&
           (is_all_known || tenths_pass(rest, known > 1 ? 5 : 9, as_wide));
  }

  // A line such as "Text" or "Conversations" may also be the title of prose, or of a wider table.
  bool heads_column(int64_t index) const {
    const std::string& name = rows_[index].cells[0];
    if (text_column_) return is_named(name, {*text_column_});
    const bool is_text = is_named(name, {"text"});
    if (index + 1 == std::ssize(rows_)) return start_.is_named_as_table || !start_.is_all;
    const CsvRow& next = rows_[index + 1];
    const std::string_view cell = next.cells.empty() ? std::string_view() : next.cells[0];
    if (spells_messages(cell)) return true;
    if (start_.is_named_as_table) return is_text || cell.find_first_of(",;\t") == kNone;
    const bool has_no_blank_line = std::ssize(rows_) == rows_.back().number;
    return is_text && (has_no_blank_line || (name == "text" && next.number == 2));
  }

  const FileStart& start_;
  char separator_;
  const std::optional<std::string>& text_column_;
  bool (*is_other_column_)(std::string_view name);
  std::vector<CsvRow> rows_;
};

// Excel's first line may name the separator, as in "sep=;".
std::optional<char> stated_separator(std::string_view text) {
  if (text.starts_with('"')) text.remove_prefix(1);
  const bool is_stated = text.size() > 5 && text.starts_with("sep=") &&
                         std::string_view(",;\t|").find(text[4]) != kNone;
  return is_stated ? std::optional(text[4]) : std::nullopt;
}

}  // namespace

std::optional<TableShape> find_table(const FileStart& start, const KnownColumns& columns) {
  const std::optional<char> stated = stated_separator(start.text);
  FileStart table = start;
  table.is_named_as_table |= stated.has_value();
  std::vector<Candidate> candidates;
  for (const char separator : {'\t', ',', ';', '|'}) {
    if (!stated || separator == *stated) candidates.emplace_back(table, separator, columns);
  }
  // The highest header wins, since another separator may find known names within the data.
  std::optional<TableShape> known = Candidate(table, '\0', columns).with_one_column();
  for (const Candidate& candidate : candidates) {
    const auto shape = candidate.with_known_header();
    if (shape && (!known || shape->header_row < known->header_row)) known = shape;
  }
  if (known) return known;
  for (const Candidate& candidate : candidates) {
    const auto shape = candidate.with_any_header();
    if (shape && (shape->dialect.separator != '|' || table.is_named_as_table)) return shape;
  }
  // Programs that write TSV seldom escape its quotes.
  std::string unquoted(start.text);
  std::ranges::replace(unquoted, '"', '\'');
  table.text = unquoted;
  return Candidate(table, '\t', columns).with_any_header();
}

}  // namespace ingot::ptq
