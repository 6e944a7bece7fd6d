#pragma once

// Expressions for the numbers and the strings of flat schemas.

#include <cstdint>
#include <optional>
#include <string>

#include "core/io/record_json.h"
#include "runtime/constraints/ebnf.h"

namespace ingot::runtime {

// What a schema's `minLength` and `maxLength`, or such a pair, allow.
struct CountRange {
  // `noun` is "Length", "Items" or "Properties".
  CountRange(const RecordJson& flat, const std::string& noun);

  bool is_any() const { return least == 0 && !most; }
  // EBNF's repetition for what is left of it after that many. There is room for more.
  std::string after(int64_t count) const;

  int64_t least;
  std::optional<int64_t> most;
};

// None if no number fits.
std::optional<std::string> number_expression(const RecordJson& flat, bool has_fractions,
                                             ebnf::Rules& rules);

// For its `pattern` or `format`: what stands between a string's quotes. None if it has neither.
std::optional<std::string> patterned_text(const RecordJson& flat);

}  // namespace ingot::runtime
