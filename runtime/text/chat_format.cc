#include "runtime/text/chat_format.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/error.h"
#include "runtime/text/builtin_templates.h"
#include "runtime/text/chat_renderer.h"

namespace ingot::runtime {
namespace {

// For finding out what a template puts around a message.
Conversation probe() {
  return {{{Role::kUser, "Question"}, {Role::kAssistant, "Answer"}, {Role::kUser, "Question"}}};
}

Reasoning reasoning_after(const jinja::Text& prompt, const ReasoningTags* tags) {
  if (tags == nullptr) return {};
  Reasoning reasoning = {Reasoning::Start::kOptional, trimmed(tags->open), trimmed(tags->close)};
  // Only the template's own last words count.
  const std::string_view header = trimmed(
      std::string_view(prompt.bytes).substr(prompt.spans.empty() ? 0 : prompt.spans.back().end));
  if (header.ends_with(reasoning.open)) reasoning.start = Reasoning::Start::kOpened;
  if (header.ends_with(reasoning.close)) reasoning.start = Reasoning::Start::kNever;
  return reasoning;
}

}  // namespace

void ChatPrompt::check_is_whole() const {
  if (!left_out.empty()) {
    fail(ErrorCode::kUnsupported,
         "the chat template has no place for {}, which the model would never see", left_out);
  }
}

std::vector<std::string> ChatFormat::names() { return builtin_template_names(); }

ChatFormat::ChatFormat(Tokenizer tokenizer, std::string_view name, std::string date,
                       std::string_view variables_json)
    : tokenizer_(std::move(tokenizer)) {
  ChatSettings settings = tokenizer_.chat();
  if (name.empty() && settings.chat_template.empty()) {
    name = builtin_template_fitting(tokenizer_);
    if (name.empty()) {
      fail(ErrorCode::kUnsupported,
           "the model has no chat template, and its tokenizer has the special tokens of no chat "
           "format that Ingot recognizes; llama2 and plain, which have none of their own, must be "
           "named");
    }
  }
  name_ = name.empty() ? "own" : name;
  if (!name.empty()) {
    settings.chat_template = builtin_template(name, tokenizer_);
    settings.named_chat_templates.clear();
  }
  ChatRenderer::Variables variables;
  if (!variables_json.empty()) {
    variables = with_subject("the template's variables",
                             [&] { return jinja::Value::from_json(variables_json, 0).fields(); });
  }
  const size_t given = variables.size();
  if (!date.empty()) variables.emplace_back("date_string", jinja::Value::string(std::move(date)));
  renderer_ = std::make_shared<const ChatRenderer>(settings, variables);
  for (size_t i = 0; i < given; ++i) {
    require(renderer_->reads(variables[i].first), "the chat template has no variable '{}'",
            variables[i].first);
  }
  end_of_answer_ = find_end_of_answer();
}

std::vector<int32_t> ChatFormat::ids_of(const jinja::Text& text, size_t first,
                                        std::optional<int32_t> after, int64_t most_tokens) const {
  std::vector<ByteRange> literal;
  for (const auto& [begin, end, source] : text.spans) {
    if (end > first) literal.push_back({std::max(begin, first) - first, end - first});
  }
  return tokenizer_.encode(
      std::string_view(text.bytes).substr(first),
      {.post_process = false, .after = after, .literal = literal, .most_tokens = most_tokens});
}

bool ChatFormat::ends_answer(int32_t token) const {
  return token == end_of_answer_ || std::ranges::count(tokenizer_.chat().stop_tokens, token) > 0;
}

std::optional<int32_t> ChatFormat::find_end_of_answer() const {
  // The template's tokens between the probe's answer and whatever message comes next.
  const auto after_answer = [&](size_t messages, bool asks = false) -> std::vector<int32_t> {
    try {
      jinja::Text text = renderer_->render(probe(), messages, asks).text;
      const auto answer = std::ranges::find(text.spans, source_of(1, MessagePart::kContent),
                                            &jinja::Text::Span::source);
      if (answer == text.spans.end()) return {};
      const size_t end = answer + 1 == text.spans.end() ? text.bytes.size() : answer[1].begin;
      return tokenizer_.encode(text.bytes.substr(answer->end, end - answer->end),
                               {.post_process = false});
    } catch (const Error&) {
      return {};  // A real conversation gets this error too, or else has what the probe lacked.
    }
  };
  const std::vector<int32_t> at_end = after_answer(2);
  const std::vector<int32_t> midway = after_answer(3);
  const std::vector<int32_t> always(at_end.begin(), std::ranges::mismatch(at_end, midway).in1);
  const auto is_stop = [&](int32_t token) { return ends_answer(token); };
  const auto is_special = [&](int32_t token) { return tokenizer_.is_special(token); };
  // Then what follows the end of a turn may be the header of an answer.
  const bool may_always_ask = after_answer(2, true) == at_end;
  for (const auto* ids : {&always, &at_end}) {
    if (const auto stop = std::ranges::find_if(*ids, is_stop); stop != ids->end()) return *stop;
    // Otherwise any before the last close parts of the turn, and not the turn.
    if (auto special = *ids | std::views::filter(is_special); !special.empty())
      return may_always_ask ? special.front() : special.back();
  }
  // With some templates a turn has no end but the header of the next one.
  if (const auto stop = std::ranges::find_if(midway, is_stop); stop != midway.end()) return *stop;
  // A marker that was added to a base model's tokenizer is often not called special.
  for (const int32_t token : always) {
    if (tokenizer_.is_added(token) && !trimmed(tokenizer_.decode({&token, 1})).empty())
      return token;
  }
  for (const int32_t token : tokenizer_.chat().stop_tokens) {
    if (token >= 0 && token < tokenizer_.size()) return token;
  }
  return std::nullopt;
}

ChatPrompt ChatFormat::prompt(const Conversation& conversation, int64_t most_tokens) const {
  RenderedChat chat = renderer_->render(conversation, conversation.messages.size(), true);
  return {ids_of(chat.text, 0, std::nullopt, most_tokens), std::move(chat.left_out),
          reasoning_after(chat.text, renderer_->written_reasoning_tags())};
}

std::vector<int32_t> ChatFormat::opening() const {
  jinja::Text text = renderer_->render(probe(), 1, true).text;
  if (text.spans.empty()) return {};
  // A space belongs to the token of the word after it.
  text.bytes.resize(text.bytes.substr(0, text.spans.front().begin).find_last_not_of(' ') + 1);
  return tokenizer_.encode(text.bytes, {.post_process = false});
}

}  // namespace ingot::runtime
