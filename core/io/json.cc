#include "core/io/json.h"

namespace ingot {
namespace {

// Copying or printing a value recurses, so the depth must be bounded.
constexpr int kMaxDepth = 64;

void check_depth(const Json& value, int depth) {
  if (!value.is_structured()) return;
  if (depth > kMaxDepth) fail(ErrorCode::kCorrupt, "JSON is nested over {} deep", kMaxDepth);
  for (const Json& child : value) check_depth(child, depth + 1);
}

}  // namespace

Json parse_json_object(std::string_view text) {
  try {
    Json value = Json::parse(text);
    if (!value.is_object()) {
      fail(ErrorCode::kCorrupt, "expected a JSON object, found {}", value.type_name());
    }
    check_depth(value, 1);
    return value;
  } catch (const Json::exception& error) {
    fail(ErrorCode::kCorrupt, "not valid UTF-8 JSON, or cut short: {}", error.what());
  }
}

int64_t integer_of(const Json& value) {
  if (!value.is_number_integer() || (value.is_number_unsigned() && value.get<int64_t>() < 0)) {
    fail(ErrorCode::kCorrupt, "expected a whole number, found {:.40}", value.dump());
  }
  return value.get<int64_t>();
}

}  // namespace ingot
