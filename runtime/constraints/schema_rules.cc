#include "runtime/constraints/schema_rules.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <vector>

#include "core/error.h"
#include "core/io/limits.h"
#include "core/names.h"
#include "runtime/constraints/regex.h"
#include "runtime/constraints/scalar_rules.h"
#include "runtime/constraints/schema.h"
#include "runtime/text/chat_renderer.h"

namespace ingot::runtime {
namespace {

using ebnf::literal;
using ebnf::one_of;
using Expression = std::optional<std::string>;  // None where no value fits.

constexpr int64_t kDeepestValue = 200;
constexpr int64_t kMostProperties = 1000;
// Nothing, a space, or a new line with its indentation.
constexpr const char* kWhiteSpace = R"("" | " " | "\n" [ \t]{0,24})";
constexpr const char* kAfterKey = R"( ":" " "? )";
constexpr const char* kBareKey = "[a-zA-Z_] [a-zA-Z0-9_]*";
constexpr const char* kJsonCharacter = R"([^"\\\u0000-\u001f])";
// After the backslash. Half of a surrogate pair would be no character.
constexpr const char* kEscape =
    R"(["\\/bfnrt]|u([0-9a-ceA-CEfF][0-9a-fA-F]{3}|[dD][0-7][0-9a-fA-F]{2})"
    R"(|[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}))";

Expression any_of(const std::vector<Expression>& expressions, ebnf::Rules& rules) {
  std::vector<std::string> present;
  for (const Expression& expression : expressions) {
    if (expression) present.push_back(*expression);
  }
  return present.empty() ? Expression() : rules.one_of_many(present);
}

bool is_bare_key(std::string_view key) {
  return !key.empty() && trimmed(key) == key && key.find_first_of("<>=:,(){}\"'\n") == key.npos;
}

class SchemaRules {
 public:
  // Where a value stands.
  enum class Place : uint8_t {
    kNested,
    kArguments,  // Only objects fit, and they are written in the style's own way.
    kField,      // The value of an argument, with FieldSyntax::after_value.
  };

  SchemaRules(const RecordJson& root, const ArgumentStyle& style, ebnf::Rules& rules)
      : schema_(root),
        notation_(style.notation),
        fields_(style.fields),
        is_dialect_(fields_ != nullptr || !notation_.quote.empty()),
        rules_(rules),
        space_(rules.add(kWhiteSpace)) {}

  std::string whole(Place place) {
    const Expression expression = value(schema_.root(), place);
    require(expression.has_value(), "no {} fits it",
            place == Place::kArguments ? "object" : "value");
    return *expression;
  }

 private:
  struct Known {
    Expression name;
    bool is_used = false;
  };
  // Of a list or an object. Each is an expression.
  struct Punctuation {
    std::string open;
    std::string padding;  // Inside those two, unless there is nothing between them.
    std::string separator;
    std::string close;

    std::string around(const std::string& members, bool may_be_empty) const {
      if (members.empty()) return open + " " + close;
      return format("{0} ({1} {2} {1}){3} {4}", open, padding, members, may_be_empty ? "?" : "",
                    close);
    }
  };

  Expression value(const RecordJson& schema, Place place) {
    return flat_value(schema_.flat(schema), place);
  }

  // A rule is named before it is worked out, since a schema may hold itself.
  Expression flat_value(const RecordJson& flat, Place place) {
    if (flat.is_boolean()) return std::nullopt;
    const auto [entry, is_new] = known_.try_emplace({print_record_json(flat), place});
    Known& known = entry->second;
    if (!is_new) {
      known.is_used = true;
      return known.name;
    }
    known.name = rules_.declare();
    limits::check(++depth_, kDeepestValue, "values within each other");
    const Expression expression = any_of(alternatives(flat, place), rules_);
    --depth_;
    require(expression || !known.is_used, "a part of it holds itself, and no value fits that");
    if (!expression) return known.name = std::nullopt;
    rules_.define(*known.name, *expression);
    return known.name;
  }

  std::vector<Expression> alternatives(const RecordJson& flat, Place place) {
    std::vector<Expression> all;
    if (keyword_of_branches(flat) != nullptr) {
      for (const RecordJson& branch : schema_.branches_of(flat))
        all.push_back(flat_value(branch, place));
      return all;
    }
    if (flat.contains("enum")) {
      if (place == Place::kArguments) refuse_keyword("enum", "for all the arguments at once");
      for (const RecordJson& each : schema_.values_of(flat)) all.push_back(constant(each, place));
      return all;
    }
    const int types = written_types(flat) & (place == Place::kArguments ? kObject : kAnyType);
    const auto add = [&](const Expression& expression) { all.push_back(ended(expression, place)); };
    if ((types & kNull) != 0) add(word("null", "None"));
    if ((types & kBoolean) != 0) add(one_of({{word("true", "True"), word("false", "False")}}));
    if ((types & kInteger) != 0) add(number_expression(flat, (types & kFraction) != 0, rules_));
    if ((types & kString) != 0) all.push_back(string(flat, place));
    if ((types & kArray) != 0) add(array(flat));
    if ((types & kObject) != 0) add(object(flat, place == Place::kArguments && fields_ != nullptr));
    return all;
  }

  Expression ended(const Expression& expression, Place place) const {
    if (!expression || place != Place::kField) return expression;
    return *expression + " " + literal(fields_->after_value);
  }

  std::string word(std::string_view in_json, std::string_view in_python) const {
    return is_dialect_ ? one_of({{literal(in_json), literal(in_python)}}) : literal(in_json);
  }

  Punctuation brackets(std::string_view open, std::string_view close) const {
    return {literal(open), space_, literal(",") + " " + space_, literal(close)};
  }

  // `raw` gets the text that ends a string, and gives what may come before that.
  Expression quoted(Place place, const std::function<Expression(std::string_view end)>& raw,
                    const std::string& in_json) const {
    if (place == Place::kField) return ended(raw(fields_->after_value), place);
    const Expression inside = notation_.quote.empty() ? std::nullopt : raw(notation_.quote);
    return any_of({inside ? format("{0} {1} {0}", literal(notation_.quote), *inside) : Expression(),
                   notation_.has_json_strings ? in_json : Expression()},
                  rules_);
  }

  Expression text_constant(const std::string& text, Place place) const {
    const auto raw = [&](std::string_view end) {
      return text.find(trimmed(end)) == text.npos ? literal(text) : Expression();
    };
    return quoted(place, raw, literal(print_record_json(text)));
  }

  Expression constant(const RecordJson& value, Place place) {
    if (value.is_string()) return text_constant(value.get<std::string>(), place);
    if (value.is_null()) return ended(word("null", "None"), place);
    if (value.is_boolean())
      return ended(value.get<bool>() ? word("true", "True") : word("false", "False"), place);
    if (!value.is_structured()) return ended(literal(print_record_json(value)), place);
    const Punctuation marks = value.is_array() ? brackets("[", "]") : brackets("{", "}");
    std::string members;
    for (const auto& [name, item] : value.items()) {
      const Expression inner = constant(item, Place::kNested);
      if (!inner) return std::nullopt;
      members += format("{} {}{} ", members.empty() ? "" : marks.separator,
                        value.is_array() ? "" : key(name, false), *inner);
    }
    return ended(marks.around(members, false), place);
  }

  std::string any_json_string() {
    if (json_string_.empty()) {
      const std::string rest = rules_.declare();
      rules_.define(rest, format(R"("\"" | {1} {0} | "\\" {2} {0})", rest, kJsonCharacter,
                                 rules_.add(ebnf::whole_match(kEscape))));
      json_string_ = R"("\"" )" + rest;
    }
    return json_string_;
  }

  Expression string(const RecordJson& flat, Place place) {
    if (const Expression text = patterned_text(flat)) {
      // It holds no double quote and no line end, which every other end of a string has.
      const auto raw = [&](std::string_view end) { return end == "'" ? std::nullopt : text; };
      return quoted(place, raw, format(R"("\"" {} "\"")", *text));
    }
    const CountRange length(flat, "Length");
    if (length.most && *length.most < length.least) return std::nullopt;
    if (length.is_any()) {
      const auto raw = [&](std::string_view end) {
        return rules_.add(ebnf::text_without(trimmed(end)));
      };
      return quoted(place, raw, any_json_string());
    }
    // xgrammar counts quickly only where one negated class stands before the byte that ends it.
    const auto raw = [&](std::string_view end) {
      return format("[^\\u{:04x}]{}", int{end.front()}, length.after(0));
    };
    return quoted(place, raw, format(R"("\"" {}{} "\"")", kJsonCharacter, length.after(0)));
  }

  Expression array(const RecordJson& flat) {
    CountRange count(flat, "Items");
    std::vector<std::string> first;  // The items that have schemas of their own.
    const RecordJson prefix = flat.value("prefixItems", RecordJson::array());
    for (const RecordJson& schema : prefix) {
      const Expression item = value(schema, Place::kNested);
      if (!item) break;
      first.push_back(*item);
    }
    const bool wants_more =
        flat.contains("items") || prefix.empty() || count.least > std::ssize(prefix);
    const Expression further = wants_more && first.size() == prefix.size()
                                   ? value(flat.value("items", RecordJson(true)), Place::kNested)
                                   : std::nullopt;
    if (!further) count.most = std::min(count.most.value_or(INT64_MAX), std::ssize(first));
    if (further && first.empty()) first.push_back(*further);
    if (count.most && *count.most < count.least) return std::nullopt;
    first.resize(std::min(std::ssize(first), count.most.value_or(INT64_MAX)));

    const Punctuation marks = brackets("[", "]");
    std::string rest;
    if (further && count.most != std::ssize(first))
      rest = format("({} {}){}", marks.separator, *further, count.after(std::ssize(first)));
    for (int64_t i = std::ssize(first) - 1; i > 0; --i) {
      rest = rules_.add(
          format("({} {} {}){}", marks.separator, first[i], rest, i < count.least ? "" : "?"));
    }
    return marks.around(first.empty() ? "" : first.front() + " " + rest, count.least == 0);
  }

  // With what stands between it and its value.
  std::string key(const std::string& name, bool is_field) const {
    if (!is_field && !notation_.has_bare_keys)
      return *text_constant(name, Place::kNested) + kAfterKey;
    if (!is_bare_key(name)) {
      fail(ErrorCode::kUnsupported,
           "this model writes keys without quotes, so it cannot have '{:.60}'", name);
    }
    return is_field ? literal(format("{}{}{}", fields_->before_key, name, fields_->after_key)) + " "
                    : literal(name) + kAfterKey;
  }

  Place place_of_members(bool are_fields) const {
    return are_fields && !fields_->after_value.empty() ? Place::kField : Place::kNested;
  }

  Expression object(const RecordJson& flat, bool as_fields) {
    const Punctuation marks =
        as_fields ? Punctuation{literal(fields_->open), literal(""), literal(fields_->separator),
                                literal(fields_->close)}
                  : brackets("{", "}");
    return is_map(flat) ? map(flat, marks, as_fields) : record(flat, marks, as_fields);
  }

  Expression map(const RecordJson& flat, const Punctuation& marks, bool as_fields) {
    const CountRange count(flat, "Properties");
    // A key may be written twice.
    if (count.least > 1) refuse_keyword("minProperties", "above 1, where no property is named");
    Expression keys;
    if (as_fields || notation_.has_bare_keys) {
      if (flat.contains("propertyNames"))
        refuse_keyword("propertyNames", "in this model's tool calls");
      keys = as_fields ? format("{} {} {} ", literal(fields_->before_key), kBareKey,
                                literal(fields_->after_key))
                       : std::string(kBareKey) + kAfterKey;
    } else {
      RecordJson names = RecordJson::object();
      names["type"] = "string";
      names["allOf"].push_back(flat.value("propertyNames", RecordJson(true)));
      if ((keys = value(names, Place::kNested))) *keys += kAfterKey;
    }
    const Expression values =
        value(flat.value("additionalProperties", RecordJson(true)), place_of_members(as_fields));
    if (!keys || !values || count.most == 0)
      return count.least == 0 ? marks.around("", true) : Expression();
    const std::string member = rules_.add(*keys + *values);
    const std::string rest =
        count.most == 1 ? "" : format(" ({} {}){}", marks.separator, member, count.after(1));
    return marks.around(member + rest, count.least == 0);
  }

  Expression record(const RecordJson& flat, const Punctuation& marks, bool as_fields) {
    if (flat.contains("propertyNames")) refuse_keyword("propertyNames", "beside named properties");
    const RecordJson properties = flat.value("properties", RecordJson::object());
    const auto listed = flat.value("required", std::vector<std::string>());
    limits::check(std::max(properties.size(), listed.size()), kMostProperties,
                  "properties in an object");
    const std::set<std::string> required(listed.begin(), listed.end());
    std::vector<std::string> names;
    for (const auto& [name, schema] : properties.items()) names.push_back(name);
    for (const std::string& name : listed) {
      if (std::ranges::count(names, name) == 0) names.push_back(name);
    }
    if (notation_.has_bare_keys) std::ranges::sort(names, {}, lower_case);

    std::vector<std::pair<std::string, bool>> members;  // Each with whether it is required.
    for (const std::string& name : names) {
      const Expression own = with_subject(format("'{:.60}'", name), [&] {
        return value(schema_of_property(flat, name), place_of_members(as_fields));
      });
      if (!own && required.contains(name)) return std::nullopt;
      if (own)
        members.emplace_back(rules_.add(key(name, as_fields) + *own), required.contains(name));
    }
    const CountRange count(flat, "Properties");
    if (count.least > std::max<int64_t>(std::ssize(required), members.empty() ? 0 : 1))
      refuse_keyword("minProperties", "above the number of required properties");
    if (count.most && *count.most < std::ssize(members))
      refuse_keyword("maxProperties", "below the number of named properties");

    // From the last member back: what can follow an earlier one, and what can come first.
    std::string later;
    std::string first;
    for (const auto& [member, is_required] : members | std::views::reverse) {
      const std::string from_here = member + " " + later;
      first = rules_.add(is_required || first.empty() ? from_here : from_here + " | " + first);
      later = rules_.add(
          format("({} {}){} {}", marks.separator, member, is_required ? "" : "?", later));
    }
    return marks.around(first, required.empty() && count.least == 0);
  }

  Schema schema_;
  Notation notation_;
  const FieldSyntax* fields_;
  bool is_dialect_;
  ebnf::Rules& rules_;
  std::string space_;
  std::string json_string_;
  std::map<std::pair<std::string, Place>, Known> known_;  // By the flat schema's text.
  int64_t depth_ = 0;
};

}  // namespace

std::string json_expression(const RecordJson& schema, ebnf::Rules& rules) {
  return SchemaRules(schema, {}, rules).whole(SchemaRules::Place::kNested);
}

std::string arguments_expression(const RecordJson& schema, const ArgumentStyle& style,
                                 ebnf::Rules& rules) {
  return SchemaRules(schema, style, rules).whole(SchemaRules::Place::kArguments);
}

}  // namespace ingot::runtime
