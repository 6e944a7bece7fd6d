#pragma once

// From a user's file of any kind to plain text, or to the fields of each record.

#include <filesystem>
#include <functional>
#include <string_view>

#include "ptq/data/fields.h"
#include "ptq/data/reader.h"

namespace ingot::ptq {

struct FieldVisitor {
  std::function<void(std::string_view block)> text;  // As in DataVisitor.
  // Returns whether the record held anything. In a table, every value is a string or null.
  std::function<bool(Fields& fields, bool is_table)> record;
  // Whether a column of this name is one that `record` reads, which tells a header from prose.
  bool (*is_known)(std::string_view name);
};

// As read_data() says.
DataFileSummary read_fields(const std::filesystem::path& path, const ReadOptions& options,
                            const FieldVisitor& visitor, const Progress& progress);

}  // namespace ingot::ptq
