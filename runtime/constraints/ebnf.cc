#include "runtime/constraints/ebnf.h"

#include <vector>

#include "core/error.h"
#include "core/io/limits.h"

namespace ingot::runtime::ebnf {
namespace {

constexpr int64_t kMostRules = 10'000;
constexpr int64_t kMostGrammarBytes = 2'000'000;
// xgrammar takes minutes for a token in a rule of more than 100,000 states.
constexpr size_t kUsualRuleBytes = 16'000;

}  // namespace

std::string literal(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') quoted += '\\';
    const auto code = static_cast<unsigned char>(letter);
    quoted += code < ' ' ? format("\\u{:04x}", code) : std::string(1, letter);
  }
  return quoted + '"';
}

std::string one_of(std::span<const std::string> expressions) {
  std::string text;
  for (const std::string& expression : expressions)
    text += (text.empty() ? "(" : " | ") + expression;
  return text + ")";
}

std::string text_without(std::string_view marker) {
  return format("TagDispatch(excludes=({},))", literal(marker));
}

std::string Rules::add(const std::string& expression) {
  const auto [entry, is_new] = names_.try_emplace(expression);
  if (is_new) define(entry->second = declare(), expression);
  return entry->second;
}

std::string Rules::declare() {
  limits::check(++count_, kMostRules, "rules as a grammar");
  return format("r{}", count_);
}

void Rules::define(const std::string& name, const std::string& expression) {
  text_ += format("{} ::= {}\n", name, expression);
  limits::check(text_.size(), kMostGrammarBytes, "bytes as a grammar");
}

std::string Rules::one_of_many(std::span<const std::string> expressions) {
  // Each part names the one before it, since xgrammar inlines rules that name none.
  std::vector<std::string> part;
  size_t bytes = 0;
  for (const std::string& expression : expressions) {
    if (bytes > kUsualRuleBytes) {
      part = {add(one_of(part))};
      bytes = 0;
    }
    part.push_back(expression);
    bytes += expression.size();
  }
  return one_of(part);
}

std::string Rules::with_root(const std::string& expression) const {
  return format("root ::= {}\n{}", expression, text_);
}

}  // namespace ingot::runtime::ebnf
