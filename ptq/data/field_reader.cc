#include "ptq/data/field_reader.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/io/csv_rows.h"
#include "core/io/json_records.h"
#include "core/io/text_stream.h"
#include "core/names.h"
#include "ptq/data/file_start.h"

#include "ptq/data/table_shape.h"

namespace ingot::ptq {
namespace {

constexpr size_t kMostUnusedFields = 16;

// By default, pandas writes one object of columns, each of which maps a row's number to its value.
void refuse_columns(const RecordJson& json) {
  const auto is_column = [](const RecordJson& value) {
    return value.is_object() && value.contains("0");
  };
  require(json.empty() || !json.is_object() || !std::ranges::all_of(json, is_column),
          "it holds columns, not records; save it with to_json(orient=\"records\")");
}

class RecordReader {
 public:
  RecordReader(const FieldVisitor& visitor, bool is_table)
      : visitor_(visitor), is_table_(is_table) {}

  void read(RecordJson& json) {
    Fields fields(as_object(json));
    has_records_ = visitor_.record(fields, is_table_) || has_records_;
    for (const Field* field : fields.unused()) {
      if (!field->is_blank()) note_unused(field->name);
    }
  }

  bool has_records() const { return has_records_; }

  DataFileSummary finish(const TextStream& text, std::string kind) {
    require(has_records_, "{} is empty: it holds no records", text.name());
    return {std::move(kind), std::move(unused_fields_)};
  }

 private:
  void note_unused(std::string_view name) {
    constexpr size_t kMostBytes = 60;
    if (name.empty() || unused_fields_.size() == kMostUnusedFields) return;
    std::string shown = name.size() <= kMostBytes ? std::string(name) : format("{:.60}...", name);
    if (std::ranges::count(unused_fields_, shown) == 0) unused_fields_.push_back(std::move(shown));
  }

  const FieldVisitor& visitor_;
  bool is_table_;
  std::vector<std::string> unused_fields_;
  bool has_records_ = false;
};

DataFileSummary read_json(TextStream& text, const FileStart& start, const ReadOptions& options,
                          const FieldVisitor& visitor) {
  constexpr Names<JsonContainer, 3> kKinds = {{{JsonContainer::kLines, "JSONL"},
                                               {JsonContainer::kObjects, "JSON"},
                                               {JsonContainer::kArray, "JSON array"}}};
  RecordReader reader(visitor, /*is_table=*/false);
  const JsonContainer container = for_each_json_record(
      text, !options.text_column && begins_with_messages(start), [&](RecordJson& json) {
        refuse_columns(json);
        reader.read(json);
      });
  return reader.finish(text, std::string(name_in(kKinds, container)));
}

// Without the spaces around each name, and without the unnamed columns at the end.
std::vector<std::string> column_names(std::vector<std::string> cells) {
  for (std::string& name : cells) {
    if (name.starts_with("\xEF\xBB\xBF")) name.erase(0, 3);
    name.erase(name.find_last_not_of(" \t") + 1);
    name.erase(0, name.find_first_not_of(" \t"));
  }
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

// An empty cell is null, since a table cannot tell it from an absent one.
RecordJson object_of(const std::vector<std::string>& names, std::vector<std::string>& cells) {
  for (size_t i = names.size(); i < cells.size(); ++i) {
    require(cells[i].find_first_not_of(" \t") == std::string::npos,
            "it has {} cells, but the header names {}. A cell that holds the separator must be in "
            "double quotes",
            cells.size(), names.size());
  }
  cells.resize(names.size());
  RecordJson::object_t object;
  object.reserve(names.size());
  for (size_t i = 0; i < names.size(); ++i)
    object.emplace_back(names[i],
                        cells[i].empty() ? RecordJson() : RecordJson(std::move(cells[i])));
  return object;
}

DataFileSummary read_table(TextStream& text, const TableShape& shape, const FieldVisitor& visitor) {
  RecordReader reader(visitor, /*is_table=*/true);
  std::vector<std::string> names;
  for_each_csv_row(text, shape.dialect, [&](CsvRow& row) {
    if (row.number == shape.header_row) names = column_names(row.cells);
    if (row.number <= shape.header_row) return;
    // A table that was copied from Markdown is within a code fence.
    if (shape.header_row > 1 && row.cells == std::vector<std::string>{"```"}) return;
    // Tables that were joined repeat their header.
    if (reader.has_records() && names.size() > 1 && column_names(row.cells) == names) return;
    RecordJson object = object_of(names, row.cells);
    reader.read(object);
  });
  return reader.finish(text, shape.dialect.separator == '\t' ? "TSV" : "CSV");
}

DataFileSummary read_prose(TextStream& text, const FieldVisitor& visitor) {
  bool is_blank = true;
  for (std::string_view block; !(block = text.read()).empty();) {
    is_blank = is_blank && block.find_first_not_of(" \t\r\n") == std::string_view::npos;
    visitor.text(block);
  }
  require(!is_blank, "{} is empty: it holds no text", text.name());
  return {"plain text"};
}

bool is_named_as_table(const std::filesystem::path& path) {
  std::string name = lower_case(path.filename().string());
  if (name.ends_with(".gz")) name.resize(name.size() - 3);
  return name.ends_with(".csv") || name.ends_with(".tsv");
}

}  // namespace

DataFileSummary read_fields(const std::filesystem::path& path, const ReadOptions& options,
                            const FieldVisitor& visitor, const Progress& progress) {
  TextStream text(path, progress);
  const FileStart start = {text.head(), text.head_is_all(), is_named_as_table(path)};
  DataFileSummary summary;
  const std::optional<TableShape> shape =
      find_table(start, {options.text_column, visitor.is_known});
  // Under a header, each row of a table may be mostly JSON.
  const bool has_header =
      shape && shape->header_row == 1 && after(start.text, kSpace).find_first_of("{[") != 0;
  if (!has_header && is_json(start)) {
    summary = read_json(text, start, options, visitor);
  } else if (shape) {
    summary = read_table(text, *shape, visitor);
  } else {
    require(!options.text_column, "{} is neither JSON nor a table, so it has no field '{}'",
            text.name(), options.text_column.value_or(""));
    summary = read_prose(text, visitor);
  }
  if (text.is_gzipped()) summary.kind.insert(0, "gzipped ");
  return summary;
}

}  // namespace ingot::ptq
