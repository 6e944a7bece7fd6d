// From a conversation to what a model is trained on.
//
// A template says how to ask for an answer, and how a finished turn looks. What the assistant
// writes is the difference: the conversation up to and with its turn, less the prompt for that
// turn. So each answer takes two runs of the template, and nothing is assumed of earlier turns,
// which templates rewrite: many drop old reasoning, and some move the system message.

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "runtime/text/chat_format.h"
#include "runtime/text/chat_renderer.h"

namespace ingot::runtime {
namespace {

using jinja::Text;

constexpr std::string_view kBlank = " \n";
constexpr size_t kNowhere = std::string_view::npos;

// Appends the bytes of `text` from `first` on, with their sources.
void append_from(const Text& text, size_t first, Text& target) {
  const size_t start = target.bytes.size();
  for (const auto& [begin, end, source] : text.spans) {
    if (end > first)
      target.spans.push_back({start + std::max(begin, first) - first, start + end - first, source});
  }
  target.bytes.append(text.bytes, first);
}

// Where the last text ends that is not from message `index`, among all that comes before it.
size_t end_of_history(const Text& text, size_t index) {
  size_t end = 0;
  for (const Text::Span& span : text.spans) {
    if (span.source >= source_of(index, MessagePart::kContent)) break;
    end = span.end;
  }
  return end;
}

// Where the first text of that message begins, or else the end.
size_t start_of(const Text& text, size_t index) {
  for (const Text::Span& span : text.spans) {
    if (span.source >= source_of(index, MessagePart::kContent)) return span.begin;
  }
  return text.bytes.size();
}

// From its own field, or else from between tags at the start of the content.
std::string_view reasoning_of(const Message& message, const ReasoningTags* tags) {
  if (!message.reasoning.empty() || tags == nullptr) return trimmed(message.reasoning);
  const size_t close = message.content.find(trimmed(tags->close));
  if (close == kNowhere) return {};
  std::string_view inside = trimmed(std::string_view(message.content).substr(0, close));
  if (inside.starts_with(trimmed(tags->open))) inside.remove_prefix(trimmed(tags->open).size());
  return trimmed(inside);
}

size_t after_blanks(const std::string& text, size_t at) {
  return std::min(text.find_first_not_of(kBlank, at), text.size());
}

// What the assistant writes after `header`, which asks for its answer, given the `turn` as the
// template shows it afterwards, from the same place on.
//
// Templates of reasoning models may end the prompt inside the opening tag, or after an empty pair
// of tags, and show a finished turn with neither the tags nor the reasoning. The model writes the
// reasoning all the same, so it is put back. It `is_field` of the message, or a part of its
// content.
Text written_after(std::string_view header, const Text& turn, std::string_view reasoning,
                   bool is_field, int32_t reasoning_source, const ReasoningTags* tags) {
  Text written;
  const bool follows = turn.bytes.starts_with(header);
  const bool shows_reasoning = is_field ? has_source(turn, reasoning_source)
                                        : turn.bytes.find(reasoning, header.size()) != kNowhere;
  if (follows && shows_reasoning) {
    append_from(turn, header.size(), written);
    return written;
  }
  if (follows && tags == nullptr)
    fail(ErrorCode::kUnsupported, "the chat template has no place for its reasoning");
  const std::string_view open = tags != nullptr ? trimmed(tags->open) : "";
  const std::string_view close = tags != nullptr ? trimmed(tags->close) : "";
  const size_t first_tag =
      tags != nullptr ? std::min(header.find(open), header.find(close)) : kNowhere;
  std::string_view lead = header.substr(0, first_tag);
  lead = lead.substr(0, lead.find_last_not_of(kBlank) + 1);
  if (tags == nullptr || (!follows && first_tag == kNowhere) || !turn.bytes.starts_with(lead)) {
    fail(ErrorCode::kUnsupported,
         "the chat template asks for an answer with '{:.200}', but shows it after '{:.200}', so "
         "what the assistant writes cannot be told",
         header, turn.bytes.substr(0, turn.spans.empty() ? kNowhere : turn.spans.front().begin));
  }
  const size_t shown_close = turn.bytes.find(close, lead.size());
  size_t body =
      after_blanks(turn.bytes, shown_close != kNowhere ? shown_close + close.size() : lead.size());
  // A turn may have the prompt's opening tag, and never close it.
  if (turn.bytes.compare(body, open.size(), open) == 0)
    body = after_blanks(turn.bytes, body + open.size());

  if (header.find(close) != kNowhere) {
    require(reasoning.empty(),
            "it has reasoning, but the chat template asks for an answer without any; set the "
            "variable that turns thinking on, such as enable_thinking");
  } else {
    if (first_tag == kNowhere) written.bytes = tags->open;
    if (!reasoning.empty())
      append_from({std::string(reasoning), {{0, reasoning.size(), reasoning_source}}}, 0, written);
    // The template's own closing tag has the white space that the model knows.
    if (shown_close != kNowhere) body = shown_close;
    if (shown_close == kNowhere) written.bytes += tags->close;
  }
  append_from(turn, body, written);
  return written;
}

void append(const std::vector<int32_t>& ids, bool is_answer, ChatTokens& tokens) {
  tokens.ids.insert(tokens.ids.end(), ids.begin(), ids.end());
  tokens.is_answer.resize(tokens.ids.size(), is_answer);
}

bool starts_with(const std::vector<int32_t>& ids, const std::vector<int32_t>& start) {
  return std::ranges::mismatch(start, ids).in1 == start.end();
}

}  // namespace

struct ChatFormat::Answer {
  std::vector<int32_t> prompt;
  std::vector<int32_t> written;  // With the token that ends it.
  std::vector<int32_t> trailer;  // What the template adds after that.
};

ChatFormat::Answer ChatFormat::answer_at(const Conversation& conversation, size_t index) const {
  using enum MessagePart;
  const Message& message = conversation.messages[index];
  const RenderedChat asked = renderer_->render(conversation, index, true);
  const RenderedChat answered = renderer_->render(conversation, index + 1, false);
  ChatPrompt{.left_out = asked.left_out}.check_is_whole();
  Answer answer = {ids_of(asked.text)};
  require(!answer.prompt.empty(), "nothing comes before it");

  // The two texts from the last words before the answer on. What is earlier may differ.
  const bool extends = answered.text.bytes.starts_with(asked.text.bytes);
  std::string_view header =
      std::string_view(asked.text.bytes).substr(end_of_history(asked.text, index));
  size_t first =
      extends ? asked.text.bytes.size() - header.size() : end_of_history(answered.text, index);
  if (answered.text.bytes.compare(first, header.size(), header) != 0) {
    // So may the way in which the turn before is closed. Then only what asking for an answer adds
    // is matched.
    const std::string unasked = renderer_->render(conversation, index, false).text.bytes;
    const std::string_view added = std::string_view(asked.text.bytes)
                                       .substr(std::min(unasked.size(), asked.text.bytes.size()));
    const size_t found = added.empty() ? kNowhere : answered.text.bytes.find(added, first);
    if (asked.text.bytes.starts_with(unasked) && found < start_of(answered.text, index)) {
      header = added;
      first = found;
    }
  }
  Text turn;
  append_from(answered.text, first, turn);
  const ReasoningTags* tags = renderer_->reasoning_tags();
  const Text written =
      written_after(header, turn, reasoning_of(message, tags), !trimmed(message.reasoning).empty(),
                    source_of(index, kReasoning), tags);
  const bool is_only_reasoning =
      tags != nullptr && trimmed(message.content).ends_with(trimmed(tags->close));
  if (!trimmed(message.content).empty() && !is_only_reasoning &&
      !has_source(turn, source_of(index, kContent))) {
    fail(ErrorCode::kUnsupported, "the chat template has no place for its content{}",
         message.tool_calls_json.empty() ? "" : " beside its tool calls");
  }
  if (!message.tool_calls_json.empty() && !has_source(turn, source_of(index, kToolCalls)))
    fail(ErrorCode::kUnsupported, "the chat template has no place for its tool calls");

  // No message can spell a token that ends an answer, unless the tokenizer does not mark it
  // special.
  answer.written = ids_of(written, 0, answer.prompt.back());
  const size_t closing = written.spans.empty() ? answer.written.size()
                                               : ids_of(written, written.spans.back().end).size();
  const auto end = std::find_if(
      answer.written.end() - static_cast<ptrdiff_t>(std::min(closing, answer.written.size())),
      answer.written.end(), [&](int32_t token) { return ends_answer(token); });
  if (end != answer.written.end()) {
    answer.trailer.assign(end + 1, answer.written.end());
    answer.written.erase(end + 1, answer.written.end());
    return answer;
  }
  // The turn has no end of its own. If the next one opens with a stop token, the model writes that.
  std::optional<int32_t> last = end_of_answer_;
  if (index + 1 < conversation.messages.size()) {
    const Text next = renderer_->render(conversation, index + 2, false).text;
    if (next.bytes.starts_with(answered.text.bytes)) {
      const std::vector<int32_t> ids = ids_of(next, answered.text.bytes.size());
      if (!ids.empty() && ends_answer(ids.front())) last = ids.front();
    }
  }
  if (!last) {
    fail(ErrorCode::kUnsupported,
         "the chat template has no token that ends an answer, and the model has no stop token");
  }
  answer.written.push_back(*last);
  return answer;
}

std::vector<ChatTokens> ChatFormat::examples(const Conversation& conversation) const {
  const std::vector<Message>& messages = conversation.messages;
  std::vector<ChatTokens> sequences;
  for (size_t i = 0; i < messages.size(); ++i) {
    if (messages[i].role != Role::kAssistant || !messages[i].is_trained) continue;
    Answer answer =
        with_subject(format("message {}", i + 1), [&] { return answer_at(conversation, i); });
    if (sequences.empty() || !starts_with(answer.prompt, sequences.back().ids))
      sequences.emplace_back();
    ChatTokens& sequence = sequences.back();
    sequence.ids = std::move(answer.prompt);
    sequence.is_answer.resize(sequence.ids.size(), false);
    append(answer.written, true, sequence);
    if (i + 1 == messages.size()) {
      append(answer.trailer, false, sequence);
      return sequences;
    }
  }
  if (sequences.empty()) return sequences;
  // Messages follow the last answer.
  ChatTokens& last = sequences.back();
  if (std::vector<int32_t> all =
          ids_of(renderer_->render(conversation, messages.size(), false).text);
      starts_with(all, last.ids)) {
    last.ids = std::move(all);
    last.is_answer.resize(last.ids.size(), false);
  }
  return sequences;
}

std::string ChatFormat::last_answer(const Conversation& conversation) const {
  std::vector<int32_t> ids = answer_at(conversation, conversation.messages.size() - 1).written;
  ids.pop_back();
  std::string text = tokenizer_.decode(ids, {.continuation = true});
  if (const ReasoningTags* tags = renderer_->written_reasoning_tags()) {
    const std::string_view close = trimmed(tags->close);
    if (const size_t at = text.find(close); at != kNowhere) text.erase(0, at + close.size());
  }
  return text;
}

ChatTokens ChatFormat::encode(std::span<const Message> messages) const {
  const Conversation conversation = {{messages.begin(), messages.end()}};
  if (std::vector<ChatTokens> sequences = examples(conversation); !sequences.empty())
    return std::move(sequences.back());
  ChatTokens tokens;
  append(ids_of(renderer_->render(conversation, messages.size(), false).text), false, tokens);
  return tokens;
}

}  // namespace ingot::runtime
