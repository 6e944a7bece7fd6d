#include "runtime/constraints/guide.h"

#include <mutex>
#include <utility>

#include "core/error.h"
#include "core/io/limits.h"
#include "runtime/constraints/compiler.h"
#include "runtime/constraints/regex.h"
#include "runtime/constraints/schema_rules.h"
#include "runtime/constraints/toolbox.h"
#include "runtime/text/utf8.h"

namespace ingot::runtime {
namespace {

// Of a schema, a list of choices or the tools.
constexpr int64_t kMostSourceBytes = 500'000;
// Its rules are not divided as Rules::one_of_many() divides ours.
constexpr int64_t kMostBytesOfGrammar = 80'000;

void check_source(std::string_view text) {
  limits::check(text.size(), kMostSourceBytes, "bytes");
  check_utf8(text);
  require(text.find('\0') == std::string_view::npos, "it holds a NUL");
}

std::string name_of(const Demands& demands) {
  const AnswerFormat& format = demands.format;
  if (format.is_free()) return "the tools";
  return format.schema    ? "the schema"
         : format.regex   ? "the regular expression"
         : format.grammar ? "the grammar"
                          : "the choices";
}

// For any format but a grammar.
std::string expression_of(const AnswerFormat& format, ebnf::Rules& rules) {
  if (format.regex) return ebnf::whole_match(*format.regex);
  if (format.schema) {
    check_source(*format.schema);
    // A word's token begins with its space.
    return R"(" "? )" + json_expression(parse_record_json(*format.schema), rules);
  }
  require(!format.choices->empty(), "there are none");
  std::vector<std::string> literals;
  size_t bytes = 0;
  for (const std::string& choice : *format.choices) {
    require(!choice.empty(), "one is empty");
    limits::check(bytes += choice.size(), kMostSourceBytes, "bytes");
    check_source(choice);
    literals.push_back(ebnf::literal(choice));
  }
  return rules.one_of_many(literals);
}

std::string grammar_of(const Reasoning& reasoning) {
  ebnf::Rules rules;
  const std::string closed =
      format(R"({} {} "\n"{{0,2}})", rules.add(ebnf::text_without(reasoning.close)),
             ebnf::literal(reasoning.close));
  return rules.with_root(reasoning.start == Reasoning::Start::kOpened
                             ? closed
                             : format("({} {})?", ebnf::literal(reasoning.open), closed));
}

// Of all that follows any reasoning.
std::string grammar_of(const Demands& demands, const Toolbox* toolbox) {
  const AnswerFormat& format = demands.format;
  ebnf::Rules rules;
  const auto content = [&] {
    return with_subject(name_of(demands), [&] { return expression_of(format, rules); });
  };
  if (toolbox == nullptr && format.grammar) {
    with_subject(name_of(demands), [&] {
      limits::check(format.grammar->size(), kMostBytesOfGrammar, "bytes");
      check_source(*format.grammar);
    });
    if (format.grammar->find("Regex(") != std::string::npos)
      fail(ErrorCode::kUnsupported, "the grammar: Regex() cannot be enforced; write it as rules");
    return *format.grammar;
  }
  if (toolbox == nullptr) return rules.with_root(content());
  if (demands.tools.kind == ToolChoice::Kind::kRequired)
    return rules.with_root(toolbox->calls(rules));
  if (format.is_free()) return rules.with_root(toolbox->text_and_any_calls(rules));
  if (format.grammar) fail(ErrorCode::kUnsupported, "a grammar cannot go with tools");
  return rules.with_root(ebnf::one_of({{content(), toolbox->calls(rules)}}));
}

class GrammarGuide final : public Guide {
 public:
  GrammarGuide(Tokenizer tokenizer, int64_t logits)
      : tokenizer_(std::move(tokenizer)), logits_(logits) {}

  Guidance guide(const Demands& demands) const override {
    const auto& [schema, regex, grammar, choices] = demands.format;
    require(schema.has_value() + regex.has_value() + grammar.has_value() + choices.has_value() <= 1,
            "give only one of a schema, a regular expression, a grammar and choices");
    if (demands.format.is_free() && demands.conversation == nullptr) return {};
    GrammarSource source;
    if (const Reasoning& reasoning = demands.reasoning; reasoning.start != Reasoning::Start::kNever)
      source = {{grammar_of(reasoning)}, format("{}{}", reasoning.open, reasoning.close)};
    std::shared_ptr<const Toolbox> toolbox;
    if (const Conversation* conversation = demands.conversation) {
      with_subject("the tools", [&] { check_source(conversation->tools_json); });
      toolbox = std::make_shared<const Toolbox>(conversation->tools_json, demands.tools,
                                                call_layout_of(*demands.chat, *conversation));
      source.markers += toolbox->markers();
    }
    source.parts.push_back(grammar_of(demands, toolbox.get()));
    return {with_subject(name_of(demands), [&] { return compiler().compile(source); }), toolbox};
  }

 private:
  const GrammarCompiler& compiler() const {
    const std::lock_guard lock(mutex_);
    if (!compiler_) compiler_.emplace(tokenizer_, logits_);
    return *compiler_;
  }

  Tokenizer tokenizer_;
  int64_t logits_;
  mutable std::mutex mutex_;
  mutable std::optional<GrammarCompiler> compiler_;
};

}  // namespace

std::shared_ptr<const Guide> make_guide(Tokenizer tokenizer, int64_t logits) {
  return std::make_shared<const GrammarGuide>(std::move(tokenizer), logits);
}

}  // namespace ingot::runtime
