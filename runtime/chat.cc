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

Conversation Chat::ending_in(std::string_view message, int64_t kept) const {
  Conversation conversation;
  std::vector<Message>& messages = conversation.messages;
  messages.assign(messages_.begin(), messages_.end() - 2 * turns());
  messages.insert(messages.end(), messages_.end() - 2 * kept, messages_.end());
  messages.push_back({Role::kUser, std::string(message)});
  return conversation;
}

std::optional<ChatPrompt> Chat::prompt_within(const Conversation& conversation,
                                              int64_t most_tokens) const {
  try {
    ChatPrompt prompt = format_.prompt(conversation, most_tokens);
    if (std::ssize(prompt.ids) <= most_tokens) return prompt;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kContextFull) throw;
  }
  return std::nullopt;
}

int64_t Chat::turns_to_keep(std::string_view message, int64_t most_tokens) const {
  const std::optional<ChatPrompt> alone = prompt_within(ending_in(message, 0), most_tokens);
  if (!alone) return 0;
  const int64_t halfway = (std::ssize(alone->ids) + most_tokens) / 2;
  const auto fits = [&](int64_t kept) {
    // The newest turn is what the message most likely refers to.
    return prompt_within(ending_in(message, kept), kept == 1 ? most_tokens : halfway).has_value();
  };
  // From few to many, so that the time follows the context and not the whole history.
  int64_t too_many = 1;
  while (too_many < turns() && fits(too_many)) too_many *= 2;
  const int64_t known = too_many / 2;
  const auto doubtful =
      std::views::iota(known + 1, std::max(known + 1, std::min(too_many, turns())));
  return known + (std::ranges::partition_point(doubtful, fits) - doubtful.begin());
}

Generation Chat::reply(std::string_view message, GenerateOptions options,
                       const TextCallback& on_text) {
  require(!message.empty(), "the message is empty");
  // The session checks these too, but only once it has been rewound.
  if (options.sampling) options.sampling->check();
  const StopStrings checked(options.stop_strings);
  const int64_t capacity = session_->capacity();
  const int64_t room = std::max<int64_t>(std::min(options.max_tokens, capacity / 4), 1);

  // A huge message is refused before any template has had to copy it.
  if (const int64_t most = session_->most_to_encode(); std::ssize(message) > most)
    session_->model().tokenizer().encode(message, {.parse_special = false, .most_tokens = most});

  Conversation conversation = ending_in(message, turns());
  std::optional<ChatPrompt> whole;
  int64_t dropped = 0;
  if (drop_oldest_turns_) whole = prompt_within(conversation, capacity - room);
  if (drop_oldest_turns_ && !whole) {
    dropped = turns() - turns_to_keep(message, capacity - room);
    conversation = ending_in(message, turns() - dropped);
  }
  const ChatPrompt prompt =
      whole ? std::move(*whole) : format_.prompt(conversation, session_->most_to_encode());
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
