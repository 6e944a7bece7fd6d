#pragma once

// Python's operators, and its ways to go through a value.

#include <cstdint>

#include "runtime/text/jinja/objects.h"

namespace ingot::runtime::jinja {

// They are in the order of their precedence, from the loosest.
enum class Operator : uint8_t {
  kOr,
  kAnd,
  kEqual,
  kNotEqual,
  kLess,
  kLessOrEqual,
  kGreater,
  kGreaterOrEqual,
  kIn,
  kNotIn,
  kAdd,
  kSubtract,
  kConcatenate,
  kMultiply,
  kDivide,
  kFloorDivide,
  kModulo,
  kPower,
};

// It takes the operators from kEqual to kNotIn.
bool compare(const Value& left, Operator how, const Value& right);
// It takes those from kAdd on. A string that only `left` holds grows in place.
Value calculate(Value left, Operator how, const Value& right);
Value negated(const Value& number);
// A number rounded toward zero.
Value truncated(const Value& number);

// It is value[key], or else the attribute of that name, or else undefined.
Value item_of(const Value& value, const Value& key);
// It is value[begin:end:step], where each may be None.
Value slice_of(const Value& value, const Value& begin, const Value& end, const Value& step);
int64_t length_of(const Value& value);

// Goes through the characters of a string, the keys of a dict, or the items of anything else. If
// the value has none of these, the first `next` fails.
class Cursor {
 public:
  explicit Cursor(const Value& value) : value_(value) {}
  bool next(Value& item);

 private:
  Value value_;
  size_t position_ = 0;
};

Collection items_of(const Value& value);
// It is a stable sort of the items, each by its key.
Collection sorted(const Collection& items, const Collection& keys, bool reverse);

}  // namespace ingot::runtime::jinja
