#include "runtime/text/jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <compare>
#include <set>

#include "runtime/text/jinja/builtins.h"
#include "runtime/text/jinja/characters.h"
#include "runtime/text/jinja/loop.h"
#include "runtime/text/jinja/printing.h"
#include "runtime/text/utf8.h"

namespace ingot::runtime::jinja {
namespace {

bool is_list_or_tuple(const Value& value) { return value.is_between(Kind::kList, Kind::kTuple); }

[[noreturn]] void mismatch(const char* pattern, const Value& left, const Value& right) {
  for (const Value* side : {&left, &right}) {
    if (side->is(Kind::kUndefined) || side->is(Kind::kLongInteger)) wrong_type(*side, "an operand");
  }
  invalid(pattern, type_name(left.kind()), type_name(right.kind()));
}

std::partial_ordering order(const Value& left, const Value& right) {
  const Nesting nesting;
  if (left.is_integer() && right.is_integer()) return left.number() <=> right.number();
  if (left.is_number() && right.is_number()) return real_of(left) <=> real_of(right);
  if (left.is(Kind::kString) && right.is(Kind::kString)) {
    spend(std::min(left.text().size(), right.text().size()) / kCopiedPerStep);
    return left.text() <=> right.text();
  }
  if (!is_list_or_tuple(left) || left.kind() != right.kind())
    mismatch("cannot compare {} with {}", left, right);
  const Collection& first = left.as<Collection>();
  const Collection& second = right.as<Collection>();
  for (size_t i = 0; i < first.size() && i < second.size(); ++i) {
    if (!equal(first[i], second[i])) return order(first[i], second[i]);
  }
  return first.size() <=> second.size();
}

bool contains(const Value& whole, const Value& part) {
  if (whole.is(Kind::kString)) return search(whole.text(), part.text()) != kNowhere;
  if (whole.is(Kind::kDict)) return whole.as<Collection>().find(part) != nullptr;
  Cursor cursor(whole);
  for (Value item; cursor.next(item);) {
    if (equal(item, part)) return true;
  }
  return false;
}

int64_t power(int64_t base, int64_t exponent) {
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1 && __builtin_mul_overflow(result, base, &result)) integer_overflow();
    if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) integer_overflow();
  }
  return result;
}

int64_t calculate_integers(int64_t left, Operator how, int64_t right) {
  int64_t result = 0;
  bool overflow = false;
  if (how == Operator::kPower) return power(left, right);
  if (how == Operator::kAdd) {
    overflow = __builtin_add_overflow(left, right, &result);
  } else if (how == Operator::kSubtract) {
    overflow = __builtin_sub_overflow(left, right, &result);
  } else if (how == Operator::kMultiply || (how == Operator::kFloorDivide && right == -1)) {
    overflow = __builtin_mul_overflow(left, right, &result);
  } else if (right != -1) {
    // Python rounds a quotient down, so a remainder has the sign of the divisor.
    const int64_t rest = left % right;
    const bool down = rest != 0 && (rest < 0) != (right < 0);
    result = how == Operator::kModulo ? rest + (down ? right : 0) : left / right - (down ? 1 : 0);
  }
  if (overflow) integer_overflow();
  return result;
}

double calculate_reals(double left, Operator how, double right) {
  if (how == Operator::kAdd) return left + right;
  if (how == Operator::kSubtract) return left - right;
  if (how == Operator::kMultiply) return left * right;
  if (how == Operator::kDivide) return left / right;
  if (how == Operator::kPower) {
    const double result = std::pow(left, right);
    if (!std::isfinite(result) && std::isfinite(left) && std::isfinite(right))
      invalid("the power is no finite real number");
    return result;
  }
  const double rest = std::fmod(left, right);
  const bool down = rest != 0 && (rest < 0) != (right < 0);
  if (how == Operator::kModulo)
    return rest == 0 ? std::copysign(0.0, right) : rest + (down ? right : 0);
  const double quotient = std::round((left - rest) / right - (down ? 1 : 0));
  return quotient == 0 ? std::copysign(0.0, left / right) : quotient;
}

Value calculate_numbers(const Value& left, Operator how, const Value& right) {
  const int32_t source = std::max(left.source(), right.source());
  if (how >= Operator::kDivide && how <= Operator::kModulo && !truthy(right))
    invalid("division by zero");
  if (left.is_integer() && right.is_integer() && how != Operator::kDivide &&
      (how != Operator::kPower || right.number() >= 0))
    return Value(Kind::kInteger, calculate_integers(left.number(), how, right.number()), source);
  return Value::real(calculate_reals(real_of(left), how, real_of(right)), source);
}

Value concatenate(Value left, const Value& right, bool markup) {
  if (left.is(Kind::kString) && left.is_only_handle()) {
    print(right, left.as<String>());
    return left.recast(Kind::kString, markup);
  }
  String result;
  print(left, result);
  print(right, result);
  return result.finish(markup);
}

void add_all(const Value& sequence, Collection& out) {
  for (const Value& item : sequence.as<Collection>()) out.add(item);
}

Value repeated(const Value& sequence, int64_t times) {
  if (sequence.is(Kind::kString)) {
    String result;
    result.repeat(sequence.as<String>(), times);
    return result.finish(sequence.is_markup());
  }
  Collection result;
  for (; times > 0 && truthy(sequence); --times) add_all(sequence, result);
  return result.finish(sequence.kind());
}

Collection slice_items(const Collection& items, const Value& begin, const Value& end,
                       int64_t step) {
  const int64_t size = std::ssize(items);
  const int64_t low = step > 0 ? 0 : -1;
  const int64_t high = low + size;
  const auto place = [&](const Value& bound, int64_t otherwise) {
    if (!bound.is_given()) return otherwise;
    const int64_t index = integer_of(bound);
    return std::clamp(index < 0 ? index + size : index, low, high);
  };
  const int64_t last = place(end, step > 0 ? high : low);
  step = std::clamp(step, -size - 1, size + 1);
  Collection result;
  for (int64_t i = place(begin, step > 0 ? low : high); step > 0 ? i < last : i > last; i += step)
    result.add(items[i]);
  return result;
}

size_t slice_offset(std::string_view text, const Value& bound, size_t otherwise) {
  if (!bound.is_given()) return otherwise;
  const size_t offset = offset_of(text, integer_of(bound));
  return offset == kNowhere && bound.number() < 0 ? 0 : offset;
}

}  // namespace

bool compare(const Value& left, Operator how, const Value& right) {
  if (how <= Operator::kNotEqual) return equal(left, right) == (how == Operator::kEqual);
  if (how >= Operator::kIn) return contains(right, left) == (how == Operator::kIn);
  const std::partial_ordering found = order(left, right);
  if (found == 0) return how == Operator::kLessOrEqual || how == Operator::kGreaterOrEqual;
  return how <= Operator::kLessOrEqual ? found < 0 : found > 0;
}

Value calculate(Value left, Operator how, const Value& right) {
  if (how == Operator::kConcatenate) return concatenate(std::move(left), right, false);
  if (left.is_number() && right.is_number()) return calculate_numbers(left, how, right);
  if (how == Operator::kAdd && left.kind() == right.kind()) {
    if (left.is_markup() || right.is_markup())
      return concatenate(to_markup(left), to_markup(right), true);
    if (left.is(Kind::kString)) return concatenate(std::move(left), right, false);
    if (is_list_or_tuple(left)) {
      Collection result;
      add_all(left, result);
      add_all(right, result);
      return result.finish(left.kind());
    }
  }
  if (how == Operator::kMultiply) {
    const Value& sequence = left.is_integer() ? right : left;
    const Value& times = left.is_integer() ? left : right;
    if (times.is_integer() && sequence.is_between(Kind::kString, Kind::kTuple))
      return repeated(sequence, times.number());
  }
  if (how == Operator::kModulo && left.is(Kind::kString)) return format_percent(left, right);
  if (left.is(Kind::kView) || right.is(Kind::kView)) unsupported("arithmetic on a view of a dict");
  mismatch(how == Operator::kAdd ? "cannot add {} and {}" : "cannot calculate with {} and {}", left,
           right);
}

Value negated(const Value& number) {
  if (number.is_integer()) return calculate_numbers(Value::integer(0), Operator::kSubtract, number);
  return Value::real(-real_of(number), number.source());
}

Value truncated(const Value& number) {
  if (number.is_integer()) return number.recast(Kind::kInteger, number.number());
  const double real = real_of(number);
  if (!(real >= -0x1p63 && real < 0x1p63)) integer_overflow();
  return Value(Kind::kInteger, static_cast<int64_t>(real), number.source());
}

Value item_of(const Value& value, const Value& key) {
  if (value.is(Kind::kUndefined)) wrong_type(value, "a value with items");
  if (value.is(Kind::kDict) && hashable(key)) {
    if (const Value* found = value.as<Collection>().find(key)) return *found;
  } else if (key.is_integer() && value.is(Kind::kString)) {
    const std::string_view text = value.text();
    if (const size_t begin = offset_of(text, key.number()); begin < text.size()) {
      size_t end = begin;
      next_character(text, end);
      return substring(value, begin, end);
    }
  } else if (key.is_integer() && value.is_between(Kind::kList, Kind::kRange)) {
    const Collection& items = value.as<Collection>();
    const size_t index = key.number() + (key.number() < 0 ? items.size() : 0);
    if (index < items.size()) return items[index];
  }
  return key.is(Kind::kString) ? attribute_of(value, key) : Value();
}

Value slice_of(const Value& value, const Value& begin, const Value& end, const Value& step) {
  if (!value.is_between(Kind::kString, Kind::kRange)) wrong_type(value, "a value to slice");
  const int64_t stride = step.is_given() ? integer_of(step) : 1;
  if (stride == 0) invalid("the step of a slice cannot be zero");
  if (!value.is(Kind::kString))
    return slice_items(value.as<Collection>(), begin, end, stride).finish(value.kind());
  if (stride == 1) {
    return substring(value, slice_offset(value.text(), begin, 0),
                     slice_offset(value.text(), end, kNowhere));
  }
  String result;
  for (const Value& character : slice_items(items_of(value), begin, end, stride))
    print(character, result);
  return result.finish(value.is_markup());
}

int64_t length_of(const Value& value) {
  if (value.is(Kind::kUndefined)) return 0;
  if (value.is(Kind::kString)) return count_characters(value.text());
  if (value.is(Kind::kLoop)) return value.as<Loop>().length();
  if (!value.is_between(Kind::kList, Kind::kDict)) wrong_type(value, "a value with a length");
  return std::ssize(value.as<Collection>()) / (value.is(Kind::kDict) ? 2 : 1);
}

bool Cursor::next(Value& item) {
  const Nesting nesting;
  if (value_.is_between(Kind::kList, Kind::kDict)) {
    const Collection& items = value_.as<Collection>();
    if (position_ >= items.size()) return false;
    item = items[position_];
    position_ += value_.is(Kind::kDict) ? 2 : 1;
    return true;
  }
  if (value_.is(Kind::kString)) {
    const size_t begin = position_;
    if (begin == value_.text().size()) return false;
    next_character(value_.text(), position_);
    item = substring(value_, begin, position_).recast(Kind::kString, 0);
    return true;
  }
  if (value_.is(Kind::kGenerator)) {
    auto& generator = value_.as<Generator>();
    while (generator.cursor.next(item)) {
      if (generator.step == nullptr || generator.step(generator, item)) return true;
    }
  } else if (!value_.is(Kind::kUndefined)) {
    wrong_type(value_, "a value to go through");
  }
  return false;
}

Collection items_of(const Value& value) {
  Collection items;
  Cursor cursor(value);
  for (Value item; cursor.next(item);) items.add(std::move(item));
  return items;
}

// A tree takes far less machine code than std::stable_sort, and a comparison may throw in it.
Collection sorted(const Collection& items, const Collection& keys, bool reverse) {
  const auto before = [&](size_t first, size_t second) {
    return order(keys[reverse ? second : first], keys[reverse ? first : second]) < 0;
  };
  std::multiset<size_t, decltype(before), Counted<size_t>> positions(before);
  for (size_t i = 0; i < items.size(); ++i) positions.insert(i);
  Collection result;
  for (const size_t position : positions) result.add(items[position]);
  return result;
}

}  // namespace ingot::runtime::jinja
