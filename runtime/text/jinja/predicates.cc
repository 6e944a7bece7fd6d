// Jinja's tests, as in `x is string`.

#include "runtime/text/jinja/builtins.h"
#include "runtime/text/jinja/characters.h"
#include "runtime/text/jinja/printing.h"

namespace ingot::runtime::jinja {
namespace {

template <class... Kinds>
constexpr int kinds(Kinds... kind) {
  return ((1 << static_cast<int>(kind)) | ...);
}

using enum Kind;
constexpr int kIntegers = kinds(kInteger, kLongInteger);
// An undefined value has a length, items and a call in Jinja, though some of them only fail.
constexpr int kSequences = kinds(kUndefined, kString, kList, kTuple, kRange, kDict);

// The variant has a bit for each Kind that passes.
Value has_kind(Call& call) { return Value::boolean((call.variant & kinds(call.self.kind())) != 0); }

Value is_boolean(Call& call) {
  return Value::boolean(call.self.is(kBoolean) && call.self.number() == call.variant);
}

// The variant is the remainder that passes.
Value has_remainder(Call& call) {
  const Value divisor = call[0].is(kMissing) ? Value::integer(2) : call[0];
  return Value::boolean(
      equal(calculate(call.self, Operator::kModulo, divisor), Value::integer(call.variant)));
}

Value is_in_case(Call& call) {
  return Value::boolean(has_case(to_string(call.self).text(), static_cast<Case>(call.variant)));
}

Value is_same(Call& call) {
  const Value& other = call[0];
  return Value::boolean(call.self.kind() == other.kind() && !other.is(kUndefined) &&
                        call.self.number() == other.number() &&
                        call.self.address() == other.address());
}

Value satisfies(Call& call) {
  return Value::boolean(compare(call.self, static_cast<Operator>(call.variant), call[0]));
}

Value names_filter(Call& call) {
  return Value::boolean(call.self.is(kString) && is_jinja_filter(call.self.text()));
}

Value names_test(Call& call) {
  return Value::boolean(call.self.is(kString) && find_builtin(kTests, call.self.text()) != nullptr);
}

constexpr Builtin comparison(const char* signature, Operator how) {
  return {signature, satisfies, static_cast<int>(how)};
}

constexpr Builtin kPredicateTable[] = {
    {"defined", has_kind, ~kinds(kUndefined)},
    {"undefined", has_kind, kinds(kUndefined)},
    {"none", has_kind, kinds(kNone)},
    {"boolean", has_kind, kinds(kBoolean)},
    {"integer", has_kind, kIntegers},
    {"float", has_kind, kinds(kFloat)},
    {"number", has_kind, kIntegers | kinds(kBoolean, kFloat)},
    {"string", has_kind, kinds(kString)},
    {"mapping", has_kind, kinds(kDict)},
    {"sequence", has_kind, kSequences},
    {"iterable", has_kind, kSequences | kinds(kView, kGenerator, kLoop)},
    {"callable", has_kind, kinds(kUndefined, kLoop, kMacro, kFunction)},
    {"false", is_boolean, 0},
    {"true", is_boolean, 1},
    {"even", has_remainder, 0},
    {"odd", has_remainder, 1},
    {"divisibleby num", has_remainder, 0},
    {"lower", is_in_case, static_cast<int>(Case::kLower)},
    {"upper", is_in_case, static_cast<int>(Case::kUpper)},
    {"escaped", [](Call& call) { return Value::boolean(call.self.is_markup()); }},
    {"sameas other", is_same},
    {"filter", names_filter},
    {"test", names_test},
    comparison("in seq", Operator::kIn),
    comparison("== other", Operator::kEqual),
    comparison("eq other", Operator::kEqual),
    comparison("equalto other", Operator::kEqual),
    comparison("!= other", Operator::kNotEqual),
    comparison("ne other", Operator::kNotEqual),
    comparison("< other", Operator::kLess),
    comparison("lt other", Operator::kLess),
    comparison("lessthan other", Operator::kLess),
    comparison("<= other", Operator::kLessOrEqual),
    comparison("le other", Operator::kLessOrEqual),
    comparison("> other", Operator::kGreater),
    comparison("gt other", Operator::kGreater),
    comparison("greaterthan other", Operator::kGreater),
    comparison(">= other", Operator::kGreaterOrEqual),
    comparison("ge other", Operator::kGreaterOrEqual),
};

}  // namespace

constinit const std::span<const Builtin> kTests = kPredicateTable;

}  // namespace ingot::runtime::jinja
