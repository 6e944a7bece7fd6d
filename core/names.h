#pragma once

// Tables that give enum values their names, for files, flags and messages.

#include <array>
#include <cctype>
#include <string>
#include <string_view>
#include <utility>

#include "core/error.h"

namespace ingot {

template <class Enum, size_t kCount>
using Names = std::array<std::pair<Enum, std::string_view>, kCount>;

// For names that people type.
inline std::string lower_case(std::string_view name) {
  std::string lower(name);
  for (char& letter : lower)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

template <class Enum, size_t kCount>
std::string_view name_in(const Names<Enum, kCount>& names, Enum value) {
  for (const auto& [candidate, name] : names) {
    if (candidate == value) return name;
  }
  fail(ErrorCode::kInvalidArgument, "the enum value {} has no name", static_cast<int>(value));
}

// `what` says what the name stands for, as in "unknown rounding 'up'".
template <class Value, size_t kCount>
Value value_in(const Names<Value, kCount>& names, std::string_view name, std::string_view what) {
  std::string known;
  for (const auto& [value, candidate] : names) {
    if (candidate == name) return value;
    known.append(known.empty() ? "" : ", ").append(candidate);
  }
  fail(ErrorCode::kUnsupported, "unknown {} '{}'; Ingot knows {}", what, name, known);
}

}  // namespace ingot
