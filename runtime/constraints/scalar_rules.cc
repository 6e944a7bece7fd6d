#include "runtime/constraints/scalar_rules.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/error.h"
#include "runtime/constraints/compiler.h"
#include "runtime/constraints/regex.h"
#include "runtime/constraints/schema.h"

namespace ingot::runtime {
namespace {

// A small model may write digits for ever, so all numbers have a longest spelling.
constexpr long double kLargestInteger = 999'999'999'999'999'999;
constexpr long double kLargestBoundedNumber = 999'999'999;
constexpr std::string_view kAnyInteger = R"(-?(0|[1-9]\d{0,17}))";
constexpr std::string_view kFractionAndExponent = R"((\.\d{1,17})?([eE][-+]?\d{1,2})?)";
constexpr int64_t kLargestCount = 1'000'000;
constexpr int64_t kMostListedMultiples = 2000;
constexpr int64_t kLargestDivisor = 100;

struct Bound {
  long double value;
  bool is_exclusive = false;
};

// The tightest of its own bounds on one side, where `sign` is -1 for the lower, and 1 for the
// upper.
std::optional<Bound> bound_of(const RecordJson& flat, int sign) {
  std::optional<Bound> tightest;
  const auto take = [&](Bound bound) {
    if (!tightest || sign * bound.value <= sign * tightest->value) tightest = bound;
  };
  if (flat.value("format", "") == "int32")
    take({sign < 0 ? INT32_MIN : static_cast<long double>(INT32_MAX)});
  for (const bool is_exclusive : {false, true}) {
    const auto key = format("{}{}imum", is_exclusive ? "exclusiveM" : "m", sign < 0 ? "in" : "ax");
    if (flat.contains(key)) take({flat[key].get<long double>(), is_exclusive});
  }
  return tightest;
}

// The last whole number within the bound.
long double whole_within(const std::optional<Bound>& bound, int sign) {
  if (!bound) return sign * kLargestInteger;
  const long double outward = sign * bound->value;
  if (outward < -kLargestInteger)
    refuse_keyword(sign < 0 ? "minimum" : "maximum", "beyond 18 digits");
  return sign * std::min(bound->is_exclusive ? std::ceil(outward) - 1 : std::floor(outward),
                         kLargestInteger);
}

// The multiples from 0 up, by a rule for each remainder of the digits so far.
std::string all_multiples(int64_t divisor, ebnf::Rules& rules) {
  std::vector<std::string> names(divisor);
  std::ranges::generate(names, [&] { return rules.declare(); });
  const auto digits = [&](int64_t remainder, int first) {
    std::vector<std::string> next;
    for (int digit = first; digit < 10; ++digit)
      next.push_back(format("\"{}\" {}", digit, names[(10 * remainder + digit) % divisor]));
    return ebnf::one_of(next);
  };
  for (int64_t remainder = 0; remainder < divisor; ++remainder)
    rules.define(names[remainder], digits(remainder, 0) + (remainder == 0 ? "?" : ""));
  return digits(0, 1);
}

std::optional<std::string> multiples(const RecordJson& flat, int64_t low, int64_t high,
                                     ebnf::Rules& rules) {
  const auto given = flat["multipleOf"].get<double>();
  if (given < 1 || given > kLargestInteger || std::fmod(given, 1) != 0)
    refuse_keyword("multipleOf", "unless it is a whole number above 0");
  const auto divisor = static_cast<int64_t>(given);
  if ((high - low) / divisor <= kMostListedMultiples) {
    std::vector<std::string> listed;
    for (int64_t value = low + (divisor - low % divisor) % divisor; value <= high; value += divisor)
      listed.push_back(ebnf::literal(std::to_string(value)));
    return listed.empty() ? std::nullopt : std::optional(ebnf::one_of(listed));
  }
  if (divisor > kLargestDivisor || bound_of(flat, 1) || low > divisor) {
    refuse_keyword("multipleOf",
                   format("with more than {} multiples within the bounds", kMostListedMultiples));
  }
  return format("({}{}{})", low <= 0 ? "\"0\" | " : "", bound_of(flat, -1) ? "" : "\"-\"? ",
                all_multiples(divisor, rules));
}

// Each leaves out rare forms that are valid too.
std::string regex_of_format(const std::string& name) {
  std::string date =
      R"(([1-9]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))"
      R"(|([1-9]\d(0[48]|[2468][048]|[13579][26])|([2468][048]|[13579][26])00)-02-29))";
  const std::string clock = R"(([01]\d|2[0-3]):[0-5]\d)";
  std::string time = clock + R"(:[0-5]\d(\.\d{1,6})?(Z|[-+])" + clock + ")";
  const std::string host = R"([a-zA-Z0-9]+(-[a-zA-Z0-9]+)*(\.[a-zA-Z0-9]+(-[a-zA-Z0-9]+)*)*)";
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string in_uri = R"(([-a-zA-Z0-9._~!$&()*+,;=:@/?]|%[0-9a-fA-F]{2})*)";
  const std::string of_time = R"(T(\d{1,9}H(\d{1,9}M(\d{1,9}S)?)?|\d{1,9}M(\d{1,9}S)?|\d{1,9}S))";
  if (name == "date") return date;
  if (name == "time") return time;
  if (name == "date-time") return date + "T" + time;
  if (name == "duration") {
    return R"(P((\d{1,9}Y(\d{1,9}M(\d{1,9}D)?)?|\d{1,9}M(\d{1,9}D)?|\d{1,9}D)()" + of_time + ")?|" +
           of_time + R"(|\d{1,9}W))";
  }
  if (name == "email") return R"([-+\w]+(\.[-+\w]+)*@)" + host + R"(\.[a-zA-Z]{2,24})";
  if (name == "uri")
    return "[a-z][a-z0-9]*://" + host + R"((:\d{1,5})?([/?])" + in_uri + ")?(#" + in_uri + ")?";
  if (name == "ipv4") return "(" + octet + R"(\.){3})" + octet;
  if (name == "uuid") return "[0-9a-f]{8}-([0-9a-f]{4}-){3}[0-9a-f]{12}";
  refuse_keyword("format", format("with '{:.40}'", name));
}

}  // namespace

CountRange::CountRange(const RecordJson& flat, const std::string& noun) {
  const double low = flat.value("min" + noun, 0.0);
  if (low > kLargestCount) refuse_keyword("min" + noun, format("above {}", kLargestCount));
  least = static_cast<int64_t>(low);
  if (flat.contains("max" + noun))
    most = static_cast<int64_t>(std::min<double>(flat["max" + noun].get<double>(), kLargestCount));
}

std::string CountRange::after(int64_t count) const {
  if (least <= count && !most) return "*";
  return format("{{{},{}}}", std::max<int64_t>(least - count, 0),
                most ? std::to_string(*most - count) : "");
}

std::optional<std::string> number_expression(const RecordJson& flat, bool has_fractions,
                                             ebnf::Rules& rules) {
  const std::string kind = flat.value("format", "");
  // Beside another type, a format is that one's.
  if ((allowed_types(flat) & kString) == 0 && !kind.empty() && kind != "int32" && kind != "int64" &&
      kind != "float" && kind != "double")
    refuse_keyword("format", format("with '{:.40}'", kind));
  const std::optional<Bound> low = bound_of(flat, -1);
  const std::optional<Bound> high = bound_of(flat, 1);
  if (!has_fractions || kind.starts_with("int") || flat.contains("multipleOf")) {
    const auto first = static_cast<int64_t>(whole_within(low, -1));
    const auto last = static_cast<int64_t>(whole_within(high, 1));
    if (first > last) return std::nullopt;
    if (flat.contains("multipleOf")) return multiples(flat, first, last, rules);
    return ebnf::whole_match(low || high ? regex_of_integers(first, last) : kAnyInteger);
  }
  if (!low && !high && kind != "float")
    return ebnf::whole_match(std::string(kAnyInteger).append(kFractionAndExponent));
  const auto within = [](const std::optional<Bound>& bound, int sign) {
    if (bound && sign * bound->value < -kLargestBoundedNumber)
      refuse_keyword(sign < 0 ? "minimum" : "maximum", "beyond 9 digits, except of an integer");
    return bound && sign * bound->value <= kLargestBoundedNumber
               ? *bound
               : Bound{sign * kLargestBoundedNumber};
  };
  const Bound first = within(low, -1);
  const Bound last = within(high, 1);
  if (first.value > last.value ||
      (first.value == last.value && (first.is_exclusive || last.is_exclusive)))
    return std::nullopt;
  const std::string regex = regex_of_numbers(static_cast<double>(first.value), first.is_exclusive,
                                             static_cast<double>(last.value), last.is_exclusive);
  // Where there is no such number, it matches the empty text.
  if (regex.find_first_of("0123456789") == std::string::npos)
    refuse_keyword("maximum", "so near the minimum that no number of 6 decimals fits");
  return ebnf::whole_match(regex);
}

std::optional<std::string> patterned_text(const RecordJson& flat) {
  if (!flat.contains("pattern") && !flat.contains("format")) return std::nullopt;
  const std::string keyword = flat.contains("pattern") ? "pattern" : "format";
  for (const std::string other : {"format", "minLength", "maxLength"}) {
    // No format has an empty text.
    const bool is_implied =
        other == "minLength" && flat.value(other, 0.0) <= (keyword == "format" ? 1 : 0);
    if (other != keyword && flat.contains(other) && !is_implied)
      refuse_keyword(other, format("beside '{}'", keyword));
  }
  const auto& text = flat[keyword].get_ref<const std::string&>();
  if (keyword == "format") return ebnf::whole_match(regex_of_format(text));
  return with_subject(format("the 'pattern' {:.100}", text),
                      [&] { return ebnf::search_match(text); });
}

}  // namespace ingot::runtime
