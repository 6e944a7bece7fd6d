#pragma once

// Tools and calls of them, in the one form that runtime::Conversation holds.

#include <map>
#include <string>
#include <string_view>

#include "ptq/data/fields.h"

namespace ingot::ptq {

// Parquet and Arrow give all objects at one place the same keys, with null for those that an object
// lacked. A template would print these, so they are taken out of schemas and arguments. A null that
// may have been meant stays unless the record shows that it was padded so.
class ToolUse {
 public:
  // Reads the record's `tools` or `functions`. `wrap` puts a bare schema of a function into
  // {"type": "function", "function": ...}, as ShareGPT's readers do.
  ToolUse(Fields& record, bool wrap);
  ToolUse(const ToolUse&) = delete;

  // Empty if there are none.
  std::string tools_json() const;

  // To be told of a null `tool_calls` in a message that is not the assistant's.
  void note_padding() { is_padded_ = true; }

  // Appends one call, or each of a list, to `calls`. They may be JSON text, and are moved from.
  void add_calls(RecordJson& given, RecordJson& calls) const;

 private:
  RecordJson call_of(RecordJson& call) const;
  RecordJson function_of(RecordJson& function) const;

  RecordJson tools_ = RecordJson::array();
  std::map<std::string_view, const RecordJson*> parameters_;  // By the function's name.
  bool is_padded_ = false;
};

}  // namespace ingot::ptq
