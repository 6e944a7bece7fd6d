#include "qat/data/file_kind.h"

#include <algorithm>
#include <span>
#include <vector>

#include "core/error.h"
#include "qat/data/layouts.h"

namespace ingot::qat {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr std::string_view kSpace = " \t\r\n";
// The lines above a table's header, or around JSON, that may be a title, comments or a code fence.
constexpr int64_t kTitleRows = 10;
constexpr int64_t kStrayLines = 3;

std::string_view after(std::string_view text, std::string_view letters) {
  return text.substr(std::min(text.find_first_not_of(letters), text.size()));
}

// Whether an object begins here, perhaps within lists. Python's single quotes count too.
bool opens_object(std::string_view text) {
  text = after(text, "[ \t\r\n");
  if (!text.starts_with('{')) return false;
  text = after(text.substr(1), kSpace);
  if (text.starts_with('}')) return true;
  if (!text.starts_with('"') && !text.starts_with('\'')) return false;
  const size_t end = text.find(text[0], 1);
  return end == kNone || after(text.substr(end + 1), kSpace).starts_with(':');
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
           (std::ranges::count(cell, ' ') < words && cell.find_first_of(".!?") != cell.size() - 1 &&
            !after(cell, "0123456789").empty());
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
  Candidate(const FileStart& start, char separator, const std::optional<std::string>& text_column)
      : start_(start),
        separator_(separator),
        text_column_(text_column),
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
    for (int64_t i = 0; i < std::min(std::ssize(rows_), kStrayLines + 1); ++i) {
      const CsvRow& first = rows_[i];
      const Rows rest = Rows(rows_).subspan(i + 1);
      if (filled_cells(first) < 2 || rest.empty()) continue;
      const bool is_header =
          has_names(first, 3) && !is_padded(first) && has_bare_separator(first, separator_);
      const bool is_regular = tenths_pass(rest, 9, [&](const CsvRow& row) {
        return row.cells.size() == first.cells.size() || (is_header && filled_cells(row) > 1);
      });
      const bool is_bare = tenths_pass(Rows(rows_).subspan(i), 9, [&](const CsvRow& row) {
        return filled_cells(row) > 1 && has_bare_separator(row, separator_);
      });
      const bool has_enough = rest.size() >= (is_header && i == 0 ? 1 : 2);
      if (is_regular && (start_.is_named_as_table || (has_enough && (is_header || is_bare))))
        return TableShape{{separator_, is_padded(first)}, first.number};
    }
    return std::nullopt;
  }

  // Prose may begin with the heading "Text", but then a blank line follows.
  std::optional<TableShape> with_one_column() const {
    for (int64_t i = 0; i < std::min(std::ssize(rows_), start_.is_named_as_table ? kTitleRows : 1);
         ++i) {
      const CsvRow& row = rows_[i];
      if (row.cells.size() != 1) continue;
      const std::string& name = row.cells[0];
      if (text_column_ ? !is_named(name, {*text_column_}) : !is_whole_record_field(name)) continue;
      // Otherwise "Conversations" is a title.
      if (!text_column_ && !is_named(name, {"text"}) && i + 1 < std::ssize(rows_) &&
          !rows_[i + 1].cells.empty() && !rows_[i + 1].cells[0].starts_with('['))
        continue;
      const bool has_next = i + 1 < std::ssize(rows_) && rows_[i + 1].number == row.number + 1;
      if (text_column_ || start_.is_named_as_table || (has_next && name == "text") ||
          (has_next && std::ssize(rows_) == rows_.back().number) ||
          (rows_.size() == 1 && !start_.is_all)) {
        return TableShape{{separator_}, row.number};
      }
    }
    return std::nullopt;
  }

 private:
  bool is_known(std::string_view name) const {
    name = after(name, " \"");
    name = name.substr(0, name.find('"'));
    return (text_column_ && is_named(name, {*text_column_})) || is_layout_field(name);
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
    const Rows rest = Rows(rows).subspan(std::min(index + 1, std::ssize(rows)));
    const auto as_wide = [&](const CsvRow& row) { return row.cells.size() == header.cells.size(); };
    const bool is_separated =
        tenths_pass(rest, 9, [](const CsvRow& row) { return row.cells.size() != 1; });
    if (!is_padded(header)) return is_separated || (index == 0 && filled_cells(header) > 1);
    return !rest.empty() && is_separated && has_names(header, known > 1 ? 3 : 1) &&
           tenths_pass(rest, known > 1 ? 5 : 9, as_wide);
  }

  const FileStart& start_;
  char separator_;
  const std::optional<std::string>& text_column_;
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

bool is_json(const FileStart& start) {
  std::string_view rest = after(start.text, kSpace);
  if (is_plain_lists(rest)) return true;
  int64_t values = 0;
  int64_t stray_lines = 0;
  size_t json_bytes = 0;
  for (; !rest.empty(); rest = after(rest, ", \t\r\n")) {
    if ((rest[0] != '{' && rest[0] != '[') || !opens_object(rest)) {
      if (++stray_lines > kTitleRows + values) return false;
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

std::optional<TableShape> find_table(const FileStart& start,
                                     const std::optional<std::string>& text_column) {
  const std::optional<char> stated = stated_separator(start.text);
  FileStart table = start;
  table.is_named_as_table |= stated.has_value();
  std::vector<Candidate> candidates;
  for (const char separator : {'\t', ',', ';', '|'}) {
    if (!stated || separator == *stated) candidates.emplace_back(table, separator, text_column);
  }
  // The highest header wins, since another separator may find known names within the data.
  std::optional<TableShape> known = Candidate(table, '\0', text_column).with_one_column();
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
  return Candidate(table, '\t', text_column).with_any_header();
}

}  // namespace ingot::qat
