#include "runtime/chat.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "core/error.h"
#include "runtime/text/stop_strings.h"
#include "runtime/text/utf8.h"

namespace ingot::runtime {

Chat::Chat(Session& session, const ChatOptions& options)
    : session_(&session),
      format_(session.model().tokenizer(), options.format, options.date, options.variables_json),
      drop_oldest_turns_(options.drop_oldest_turns) {
  if (!options.system) return;
  check_utf8(*options.system);
  messages_.push_back({Role::kSystem, *options.system});
}

void Chat::add_turn(std::string_view message, std::string_view answer) {
  check_utf8(message);
  check_utf8(answer);
  const std::array<Message, 2> turn = {
      {{Role::kUser, std::string(message)}, {Role::kAssistant, std::string(answer)}}};
  messages_.insert(messages_.end(), turn.begin(), turn.end());
}

Generation Chat::reply(std::string_view message, GenerateOptions options,
                       const TextCallback& on_text) {
  require(!message.empty(), "the message is empty");
  // The session checks these too, but only once it has been rewound.
  if (options.sampling) options.sampling->check();
  const StopStrings checked(options.stop_strings);
  const int64_t first_turn = !messages_.empty() && messages_.front().role == Role::kSystem ? 1 : 0;
  const auto without_turns = [&](int64_t oldest) {
    Conversation rest = {messages_};
    rest.messages.erase(rest.messages.begin() + first_turn,
                        rest.messages.begin() + first_turn + 2 * oldest);
    rest.messages.push_back({Role::kUser, std::string(message)});
    return rest;
  };
  const int64_t capacity = session_->capacity();
  const int64_t room = std::max<int64_t>(std::min(options.max_tokens, capacity / 4), 1);
  const auto is_full = [&](const ChatPrompt& laid_out) {
    return std::ssize(laid_out.ids) + room > capacity;
  };
  int64_t dropped = 0;
  Conversation conversation = without_turns(0);
  ChatPrompt prompt = format_.prompt(conversation);
  if (drop_oldest_turns_ && is_full(prompt)) {
    // The fewest that make room, or else all of them.
    const auto counts = std::views::iota(int64_t{0}, std::ssize(messages_) / 2);
    dropped =
        std::ranges::partition_point(
            counts, [&](int64_t count) { return is_full(format_.prompt(without_turns(count))); }) -
        counts.begin();
    conversation = without_turns(dropped);
    prompt = format_.prompt(conversation);
  }
  prompt.check_is_whole();
  if (std::ssize(prompt.ids) >= capacity) {
    fail(ErrorCode::kContextFull,
         "the chat would have {} tokens before the answer, and the context takes {}",
         prompt.ids.size(), capacity);
  }

  if (const auto end = format_.end_of_answer()) options.stop_tokens.push_back(*end);
  std::vector<Message>& messages = conversation.messages;
  std::string& answer = messages.emplace_back(Role::kAssistant).content;
  const auto keep = [&] {
    messages_ = std::move(messages);
    dropped_turns_ += dropped;
  };
  try {
    Generation result = session_->generate(session_->reuse_prefix(prompt.ids), options,
                                           [&](std::string_view piece) {
                                             answer += piece;
                                             if (on_text) on_text(piece);
                                           });
    keep();
    return result;
  } catch (...) {
    if (!answer.empty()) keep();
    throw;
  }
}

}  // namespace ingot::runtime
