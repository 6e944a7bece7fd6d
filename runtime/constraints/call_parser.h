#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/io/record_json.h"
#include "runtime/constraints/call_layout.h"
#include "runtime/constraints/guide.h"

namespace ingot::runtime {

struct Tool {
  std::string name;
  RecordJson parameters;  // A schema.
};

// None unless the whole text is calls of these tools. Their arguments become JSON, whatever the
// layout's notation, and are not checked against the schemas, since a grammar has seen to that.
std::optional<std::vector<ToolCall>> parse_calls(std::string_view text, const CallLayout& layout,
                                                 std::span<const Tool> tools);

}  // namespace ingot::runtime
