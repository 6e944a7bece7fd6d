#pragma once

// Tells a record's layout by its fields, and reads it.

#include <optional>
#include <string>
#include <string_view>

#include "ptq/data/fields.h"
#include "ptq/data/reader.h"

namespace ingot::ptq {

struct LayoutOptions {
  std::optional<std::string> text_column;
  bool is_table = false;     // Every value is then a string or null, and may spell a list.
  bool needs_answer = true;  // Otherwise the record is a conversation that is yet to be answered.
};

// Whether some layout takes its text from a field of this name.
bool is_layout_field(std::string_view name);

// The fields that are left unused do not change the record's meaning. The Document may be empty.
Record read_record(Fields& fields, const LayoutOptions& options);

}  // namespace ingot::ptq
