#include "core/io/json.h"

#include "core/io/limits.h"

template <>
void ingot::Json::json_value::destroy(value_t type) {
  if (type == value_t::object) delete object;
  if (type == value_t::array) delete array;
  if (type == value_t::string) delete string;
  if (type == value_t::binary) delete binary;
}

namespace ingot {
namespace {

// Before parsing, which would build all of a text that is past the limits. The parser's callback
// could stop it, but takes quadratic time over a list of objects.
void check_limits(std::string_view text) {
  limits::check(text.size(), limits::kHeaderBytes, "bytes of JSON");
  int64_t depth = 0;
  int64_t values = 1;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (letter == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (letter == '\\') ++i;
    } else if (letter == '[' || letter == '{') {
      limits::check(++depth, limits::kJsonDepth, "levels of nested JSON");
      ++values;
    } else if (letter == ']' || letter == '}') {
      if (--depth <= 0) break;  // The parser goes no further.
    } else if (letter == ',') {
      ++values;
    }
  }
  limits::check(values, limits::kJsonValues, "JSON values");
}

}  // namespace

Json parse_json_object(std::string_view text) {
  check_limits(text);
  try {
    Json value = Json::parse(text);
    if (!value.is_object()) {
      fail(ErrorCode::kCorrupt, "expected a JSON object, found {}", value.type_name());
    }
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
