#include "ptq/data/reader.h"

#include "ptq/data/field_reader.h"
#include "ptq/data/layouts.h"

namespace ingot::ptq {

DataFileSummary read_data(const std::filesystem::path& path, const ReadOptions& options,
                          const DataVisitor& visitor, const Progress& progress) {
  const auto take = [&](Fields& fields, bool is_table) {
    const Record record = read_record(fields, {options.text_column, is_table});
    const auto* document = std::get_if<Document>(&record);
    if (document != nullptr && document->text.empty()) return false;
    visitor.record(record);
    return true;
  };
  return read_fields(path, options, {visitor.text, take, is_layout_field}, progress);
}

}  // namespace ingot::ptq
