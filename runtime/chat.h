#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/session.h"
#include "runtime/text/chat_format.h"

namespace ingot::runtime {

struct ChatOptions {
  std::optional<std::string> system;
  // One of ChatFormat::names(). Empty takes the model's own template, or if it has none, the
  // built-in one that its tokenizer fits.
  std::string format;
  // For a template that reads "date_string", such as "26 Jul 2024". Empty leaves it to the
  // template.
  std::string date;
  // Whether a message that finds the context full makes room, or fails with kContextFull. It is
  // full if it lacks room for the answer's max_tokens, or for a quarter of the context if that is
  // less. The turns that stay must be read again, so they are left only half of the room that they
  // had.
  bool drop_oldest_turns = false;
  // A JSON object of the template's variables, such as {"enable_thinking": false}, or empty.
  std::string variables_json;
};

// A conversation in turns. The session always holds the ids of the model's chat template, and
// reads only those that it lacks. No message's text ever becomes a special token.
class Chat {
 public:
  // The session must outlive the chat.
  explicit Chat(Session& session, const ChatOptions& options = {});

  // Adds the user's message, and generates the answer. If that ends in an exception, the text that
  // `on_text` has had becomes the answer; if it has had none, the chat stays as it was.
  Generation reply(std::string_view message, GenerateOptions options = {},
                   const TextCallback& on_text = {});
  // Adds an earlier turn, without running the model.
  void add_turn(std::string_view message, std::string_view answer);

  std::span<const Message> messages() const { return messages_; }
  int64_t dropped_turns() const { return dropped_turns_; }

 private:
  int64_t turns() const { return std::ssize(messages_) / 2; }
  // Any system message, the newest `kept` turns, and the user's message.
  Conversation ending_in(std::string_view message, int64_t kept) const;
  // None if it has more than `most_tokens`.
  std::optional<ChatPrompt> prompt_within(const Conversation& conversation,
                                          int64_t most_tokens) const;
  // How many turns stay in a chat whose prompt must not pass `most_tokens`, and does.
  int64_t turns_to_keep(std::string_view message, int64_t most_tokens) const;

  Session* session_;
  ChatFormat format_;
  bool drop_oldest_turns_;
  std::vector<Message> messages_;
  int64_t dropped_turns_ = 0;
};

}  // namespace ingot::runtime
