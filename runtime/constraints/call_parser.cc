#include "runtime/constraints/call_parser.h"

#include <algorithm>
#include <utility>

#include "core/io/limits.h"
#include "runtime/constraints/schema.h"

namespace ingot::runtime {
namespace {

struct Malformed {};

// Turns values in a notation into JSON text. It throws Malformed.
class Parser {
 public:
  Parser(std::string_view text, const Notation& notation) : rest_(text), notation_(notation) {}

  bool is_at_end() const { return rest_.empty(); }
  bool starts_with(std::string_view text) const { return rest_.starts_with(text); }

  // Takes one of a layout's texts, if that comes next.
  bool take(std::string_view text) {
    if (text.size() > rest_.size()) return false;
    for (size_t at = 0; at < text.size(); ++at) {
      if (text.substr(at).starts_with(CallLayout::kId)) {
        at += CallLayout::kId.size() - 1;
      } else if (text[at] != rest_[at]) {
        return false;
      }
    }
    rest_.remove_prefix(text.size());
    return true;
  }

  void expect(std::string_view text) {
    if (!take(text)) throw Malformed();
  }

  // Takes the end too.
  std::string_view take_until(std::string_view end) {
    const size_t at = rest_.find(end);
    if (at == std::string_view::npos) throw Malformed();
    const std::string_view before = rest_.substr(0, at);
    rest_.remove_prefix(at + end.size());
    return before;
  }

  std::string value(int depth = 0) {
    if (depth >= limits::kJsonDepth) throw Malformed();
    if (take("[")) return members("[", "]", [&] { return value(depth + 1); });
    if (take("{")) {
      return members("{", "}", [&] {
        const std::string key = notation_.has_bare_keys ? quoted(take_until(":")) : string();
        if (!notation_.has_bare_keys) expect(":");
        skip_space();
        return key + ": " + value(depth + 1);
      });
    }
    for (const auto& [in_json, in_python] :
         {std::pair("true", "True"), {"false", "False"}, {"null", "None"}}) {
      if (take(in_json) || take(in_python)) return in_json;
    }
    const std::string_view number = rest_.substr(0, rest_.find_first_not_of("+-.0123456789eE"));
    if (number.empty()) return string();
    rest_.remove_prefix(number.size());
    return checked(number);
  }

  static std::string quoted(std::string_view text) { return print_record_json(text); }

 private:
  static std::string checked(std::string_view json) {
    if (!RecordJson::accept(json)) throw Malformed();
    return std::string(json);
  }

  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\n"), rest_.size()));
  }

  std::string string() {
    if (!notation_.quote.empty() && take(notation_.quote))
      return quoted(take_until(notation_.quote));
    if (!starts_with("\"")) throw Malformed();
    size_t end = 1;
    while (end < rest_.size() && rest_[end] != '"') end += rest_[end] == '\\' ? 2 : 1;
    if (end >= rest_.size()) throw Malformed();
    return checked(std::exchange(rest_, rest_.substr(end + 1)).substr(0, end + 1));
  }

  // After the opening bracket.
  template <class Read>
  std::string members(std::string json, const char* close, const Read& read) {
    for (bool is_first = true; skip_space(), !take(close); is_first = false) {
      if (!is_first) expect(",");
      skip_space();
      json += (is_first ? "" : ", ") + read();
    }
    return json + close;
  }

  std::string_view rest_;
  Notation notation_;
};

// Whether some object that the tool takes could have this value for that argument.
bool may_have(Schema& schema, const RecordJson& flat, const std::string& key,
              const RecordJson& value) {
  if ((allowed_types(flat) & kObject) == 0) return false;
  if (keyword_of_branches(flat) == nullptr)
    return !schema.rejects(schema_of_property(flat, key), value);
  return std::ranges::any_of(schema.branches_of(flat), [&](const RecordJson& branch) {
    return may_have(schema, branch, key, value);
  });
}

// Without quotes, 7 may be a number or a string. It is a string unless the schema takes the other.
std::string bare_value(std::string_view text, const Tool& tool, const std::string& key) {
  try {
    Parser parser(text, {});
    const std::string json = parser.value();
    Schema schema(tool.parameters);
    if (parser.is_at_end() && !json.starts_with('"') &&
        may_have(schema, schema.flat(schema.root()), key, RecordJson::parse(json)))
      return json;
  } catch (const Malformed&) {  // NOLINT(bugprone-empty-catch): it is a string, then.
  }
  return Parser::quoted(text);
}

std::string fields_of(Parser& parser, const FieldSyntax& syntax, const Tool& tool) {
  parser.expect(syntax.open);
  std::string json;
  while (syntax.close.empty() ? parser.starts_with(syntax.before_key)
                              : !parser.take(syntax.close)) {
    if (!json.empty()) parser.expect(syntax.separator);
    parser.expect(syntax.before_key);
    const std::string key(parser.take_until(syntax.after_key));
    json += format("{}{}: {}", json.empty() ? "" : ", ", Parser::quoted(key),
                   syntax.after_value.empty()
                       ? parser.value()
                       : bare_value(parser.take_until(syntax.after_value), tool, key));
  }
  return "{" + json + "}";
}

ToolCall call_of(Parser& parser, const CallLayout& layout, std::span<const Tool> tools) {
  // One name may be the start of another.
  const Tool* called = nullptr;
  for (const Tool& tool : tools) {
    if (parser.starts_with(tool.name) &&
        (called == nullptr || tool.name.size() > called->name.size()))
      called = &tool;
  }
  if (called == nullptr) throw Malformed();
  parser.expect(called->name + layout.after_name);
  const FieldSyntax* fields = layout.arguments.fields;
  if (fields == nullptr && !parser.starts_with("{")) throw Malformed();
  return {"", called->name,
          fields != nullptr ? fields_of(parser, *fields, *called) : parser.value()};
}

}  // namespace

std::optional<std::vector<ToolCall>> parse_calls(std::string_view text, const CallLayout& layout,
                                                 std::span<const Tool> tools) {
  Parser parser(text, layout.arguments.notation);
  std::vector<ToolCall> calls;
  try {
    parser.expect(layout.opening);
    do {
      calls.push_back(call_of(parser, layout, tools));
      if (Parser ahead = parser; ahead.take(layout.closing) && ahead.is_at_end()) return calls;
    } while (layout.between && parser.take(*layout.between));
  } catch (const Malformed&) {  // NOLINT(bugprone-empty-catch): as if a part were missing.
  }
  return std::nullopt;
}

}  // namespace ingot::runtime
