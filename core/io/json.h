#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string_view>

#include "core/error.h"

namespace ingot {

// Makes Json a type of our own, so that its destructor can differ from a host's nlohmann::json.
struct JsonBase {};

using Json =
    nlohmann::basic_json<std::map, std::vector, std::string, bool, int64_t, uint64_t, double,
                         std::allocator, nlohmann::adl_serializer, std::vector<uint8_t>, JsonBase>;

}  // namespace ingot

// The library's own version allocates a stack, and so ends the process when memory is short. This
// one recurses, which limits::kJsonDepth makes safe.
template <>
void ingot::Json::json_value::destroy(value_t type);

namespace ingot {

// Parses a JSON object; a byte-order mark is skipped. Anything else is Error(kCorrupt).
Json parse_json_object(std::string_view text);

// The library's own conversion would cut 1.5 down to 1, and wrap what is too large.
int64_t integer_of(const Json& value);

// Runs `read`, which picks values out of JSON. A missing key or a value of the wrong type becomes
// Error(kCorrupt), and every Error gets `subject`, usually the file's path, in front.
template <class Read>
auto reading_json(std::string_view subject, const Read& read) {
  try {
    return with_subject(subject, read);
  } catch (const Json::exception& error) {
    fail(ErrorCode::kCorrupt, "{}: {}", subject, error.what());
  }
}

}  // namespace ingot
