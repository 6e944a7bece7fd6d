#include "runtime/text/chat_renderer.h"

#include <algorithm>
#include <array>
#include <exception>

#include "core/error.h"
#include "runtime/text/unicode.h"
#include "runtime/text/utf8.h"

namespace ingot::runtime {
namespace {

using jinja::Value;
using Fields = ChatRenderer::Variables;

constexpr int32_t kToolsSource = 1;
constexpr int32_t kDocumentsSource = 2;
constexpr int32_t kVariablesSource = 3;
constexpr int32_t kFirstMessageSource = 4;
constexpr size_t kPartsOfMessage = 4;

constexpr std::array<ReasoningTags, 3> kReasoningTags = {{
    {"<think>\n", "\n</think>\n\n"},
    {"<|channel>thought\n", "\n<channel|>"},
    {"<|START_THINKING|>", "<|END_THINKING|>"},
}};

const ReasoningTags* reasoning_tags_of(std::string_view source) {
  for (const ReasoningTags& tags : kReasoningTags) {
    if (source.find(trimmed(tags.close)) != std::string_view::npos) return &tags;
  }
  return nullptr;
}

void set(Fields& fields, const std::string& name, Value value) {
  const auto found = std::ranges::find(fields, name, &Fields::value_type::first);
  (found != fields.end() ? found->second : fields.emplace_back(name, Value()).second) =
      std::move(value);
}

Value part_of(const std::string& type, Value text) {
  return Value::dict({{"type", Value::string(type)}, {type, std::move(text)}});
}

// As OpenAI's protocol has them, and as some templates join them to other text.
Value with_arguments_as_text(const Value& calls, int32_t source) {
  std::vector<Value> changed;
  for (const Value& call : calls.elements()) {
    Fields fields = call.fields();
    for (auto& [name, function] : fields) {
      if (name != "function") continue;
      Fields parts = function.fields();
      for (auto& [key, value] : parts) {
        if (key == "arguments") value = Value::string(value.to_json(), source);
      }
      function = Value::dict(std::move(parts));
    }
    changed.push_back(Value::dict(std::move(fields)));
  }
  return Value::list(std::move(changed));
}

bool holds_text(const std::string& json) { return json.find('"') != std::string::npos; }

}  // namespace

int32_t source_of(size_t message, MessagePart part) {
  return kFirstMessageSource +
         static_cast<int32_t>(message * kPartsOfMessage + static_cast<size_t>(part));
}

bool has_source(const jinja::Text& text, int32_t source) {
  return std::ranges::count(text.spans, source, &jinja::Text::Span::source) > 0;
}

std::string_view trimmed(std::string_view text) {
  check_utf8(text);
  text.remove_prefix(skip_forward(text, 0, is_space));
  return text.substr(0, skip_backward(text, text.size(), is_space));
}

ChatRenderer::ChatRenderer(const ChatSettings& settings, const Variables& variables)
    : template_(settings.chat_template),
      reasoning_tags_(reasoning_tags_of(settings.chat_template)),
      takes_reasoning_as_part_(settings.chat_template.find("[THINK]' +") != std::string::npos) {
  if (const auto found = settings.named_chat_templates.find("tool_use");
      found != settings.named_chat_templates.end())
    tool_use_template_.emplace(found->second);
  for (const auto& [name, spelling] : settings.special_tokens)
    set(variables_, name, Value::string(spelling));
  for (const auto& [name, value] : variables) set(variables_, name, value);
  const std::time_t now = std::time(nullptr);
  localtime_r(&now, &now_);
}

const ReasoningTags* ChatRenderer::written_reasoning_tags() const {
  static constexpr ReasoningTags kOfParts = {"[THINK]", "[/THINK]"};
  return takes_reasoning_as_part_ ? &kOfParts : reasoning_tags_;
}

bool ChatRenderer::reads(std::string_view variable) const {
  return template_.mentions(variable) ||
         (tool_use_template_ && tool_use_template_->mentions(variable));
}

Value ChatRenderer::value_of(const Message& message, size_t index, Spelling spelling) const {
  using enum MessagePart;
  check_utf8(message.content);
  check_utf8(message.reasoning);
  const bool calls = !message.tool_calls_json.empty();
  // Templates spell special tokens such as "<|user|>" from the role, so it counts as their own
  // text.
  Fields fields = {{"role", Value::string(std::string(name_of(message.role)))},
                   {"content", calls && message.content.empty() && spelling.null_for_no_content
                                   ? Value::none()
                                   : Value::string(message.content, source_of(index, kContent))}};
  if (!message.reasoning.empty()) {
    const Value reasoning = Value::string(message.reasoning, source_of(index, kReasoning));
    for (const char* name : {"reasoning_content", "thinking", "reasoning"})
      set(fields, name, reasoning);
    if (takes_reasoning_as_part_) {
      set(fields, "content",
          Value::list(
              {part_of("thinking", reasoning),
               part_of("text", Value::string(message.content, source_of(index, kContent)))}));
    }
  }
  if (calls) {
    const int32_t source = source_of(index, kToolCalls);
    const Value given = Value::from_json(message.tool_calls_json, source);
    set(fields, "tool_calls",
        spelling.arguments_as_text ? with_arguments_as_text(given, source) : given);
  }
  if (message.other_fields_json.empty()) return Value::dict(std::move(fields));
  for (auto& [name, value] :
       Value::from_json(message.other_fields_json, source_of(index, kOtherFields)).fields()) {
    // The keys of this dict count as the template's own text, so they must be unable to spell a
    // special token.
    const bool is_identifier = std::ranges::all_of(name, [](char letter) {
      return letter == '_' || (letter >= '0' && letter <= '9') ||
             ((letter | 32) >= 'a' && (letter | 32) <= 'z');
    });
    if (is_identifier && std::ranges::count(fields, name, &Fields::value_type::first) == 0)
      fields.emplace_back(name, std::move(value));
  }
  return Value::dict(std::move(fields));
}

jinja::Text ChatRenderer::run(const Conversation& conversation, std::span<const Message> messages,
                              bool for_answer, Spelling spelling) const {
  Fields variables = variables_;
  if (!conversation.variables_json.empty()) {
    for (auto& [name, value] :
         Value::from_json(conversation.variables_json, kVariablesSource).fields())
      set(variables, name, std::move(value));
  }
  std::vector<Value> values;
  for (const Message& message : messages)
    values.push_back(value_of(message, values.size(), spelling));
  set(variables, "messages", Value::list(std::move(values)));
  const auto set_json = [&](const std::string& name, const std::string& json, int32_t source) {
    if (!json.empty()) {
      set(variables, name, Value::from_json(json, source));
    } else if (std::ranges::count(variables, name, &Fields::value_type::first) == 0) {
      set(variables, name, Value::none());
    }
  };
  set_json("tools", conversation.tools_json, kToolsSource);
  set_json("documents", conversation.documents_json, kDocumentsSource);
  set(variables, "add_generation_prompt", Value::boolean(for_answer));
  const jinja::Template& chosen =
      tool_use_template_ && !conversation.tools_json.empty() ? *tool_use_template_ : template_;
  return chosen.render(Value::dict(std::move(variables)), now_);
}

std::string ChatRenderer::left_out_of(const jinja::Text& text, const Conversation& conversation,
                                      std::span<const Message> messages, bool for_answer,
                                      Spelling spelling) const {
  using enum MessagePart;
  std::vector<bool> is_shown(source_of(messages.size(), kContent));
  for (const jinja::Text::Span& span : text.spans) is_shown.at(span.source) = true;
  if (holds_text(conversation.tools_json) && !is_shown[kToolsSource]) return "the tools";
  if (holds_text(conversation.documents_json) && !is_shown[kDocumentsSource])
    return "the documents";
  for (size_t i = 0; i < messages.size(); ++i) {
    const Message& message = messages[i];
    if (holds_text(message.tool_calls_json) && !is_shown[source_of(i, kToolCalls)])
      return format("the tool calls of message {}", i + 1);
    if (message.role == Role::kAssistant || is_shown[source_of(i, kContent)] ||
        trimmed(message.content).empty())
      continue;
    // A template may act on a message such as "/no_think" without printing it.
    std::vector<Message> blanked(messages.begin(), messages.end());
    blanked[i].content.clear();
    if (run(conversation, blanked, for_answer, spelling).bytes == text.bytes)
      return format("message {}, whose role is {}", i + 1, name_of(message.role));
  }
  return {};
}

RenderedChat ChatRenderer::render(const Conversation& conversation, size_t count,
                                  bool for_answer) const {
  constexpr std::array<Spelling, 4> kSpellings = {
      {{false, false}, {true, false}, {false, true}, {true, true}}};
  const auto messages = std::span(conversation.messages).first(count);
  const bool has_calls = std::ranges::any_of(
      messages, [](const Message& message) { return !message.tool_calls_json.empty(); });
  std::optional<RenderedChat> first;
  std::exception_ptr failure;
  for (const Spelling spelling : std::span(kSpellings).first(has_calls ? kSpellings.size() : 1)) {
    try {
      RenderedChat chat = {run(conversation, messages, for_answer, spelling)};
      chat.left_out = left_out_of(chat.text, conversation, messages, for_answer, spelling);
      if (chat.left_out.empty()) return chat;
      if (!first) first = std::move(chat);
    } catch (const Error&) {
      if (!failure) failure = std::current_exception();
    }
  }
  if (!first) std::rethrow_exception(failure);
  return std::move(*first);
}

}  // namespace ingot::runtime
