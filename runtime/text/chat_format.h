#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/text/conversation.h"
#include "runtime/text/tokenizer.h"

namespace ingot::runtime {

class ChatRenderer;
namespace jinja {
struct Text;
}

struct ChatTokens {
  std::vector<int32_t> ids;
  // For each id: whether it is the assistant's own, as its words and the token that ends them are.
  std::vector<bool> is_answer;
};

// How an answer may reason before its content.
struct Reasoning {
  enum class Start : uint8_t {
    kNever,
    kOptional,  // The answer may begin with the opening tag.
    kOpened,    // The prompt has ended with that.
  };

  Start start = Start::kNever;
  std::string_view open;  // Both are static, and have no white space around them.
  std::string_view close;
};

struct ChatPrompt {
  std::vector<int32_t> ids;
  // For people: what of the conversation the template has no place for, such as "the tools". The
  // ids then lack it, as those of transformers do. Empty if nothing is left out.
  std::string left_out;
  Reasoning reasoning;

  // Fails unless nothing is.
  void check_is_whole() const;
};

// How a model lays out a conversation: the one layout for training, calibration, scoring and chat.
// No text of the conversation ever becomes a special token. Immutable and thread-safe.
class ChatFormat {
 public:
  // Those of the built-in templates: "chatml", "llama2", "llama3", "mistral" and "plain".
  static std::vector<std::string> names();

  // Runs the named built-in template; without a name, the model's own, which model.tokenizer()
  // carries; and if it has none, the built-in one whose special tokens it has. `variables_json` is
  // an object of the template's variables, or empty, and `date` is the variable "date_string".
  explicit ChatFormat(Tokenizer tokenizer, std::string_view name = {}, std::string date = {},
                      std::string_view variables_json = {});

  // "own", or one of names().
  std::string_view name() const { return name_; }
  // The token that the template puts at the end of the assistant's turn, or else the model's first
  // stop token. It need not be a stop token yet, as in a base model.
  std::optional<int32_t> end_of_answer() const { return end_of_answer_; }

  // The messages, and the header of the answer that the model is to write. `most_tokens` is as
  // in EncodeOptions.
  ChatPrompt prompt(const Conversation& conversation, int64_t most_tokens = INT64_MAX) const;
  // The text that the assistant writes for the conversation's last message, which is its own:
  // without reasoning, and without the token that ends it.
  std::string last_answer(const Conversation& conversation) const;
  // What a chat has before the first words of the user.
  std::vector<int32_t> opening() const;

  // What to train on: each trained answer, with its end token, after the very ids that prompt()
  // gives for it. That is one sequence, unless the template rewrites earlier turns as the chat goes
  // on, or tokenizes them differently; each rewriting begins another. Fails if the template leaves
  // out a part of the conversation.
  std::vector<ChatTokens> examples(const Conversation& conversation) const;
  // The whole conversation as one sequence: the last of its examples, or else no answers.
  ChatTokens encode(std::span<const Message> messages) const;

 private:
  struct Answer;

  // The ids of the text from byte `first` on, which follows the token `after`.
  std::vector<int32_t> ids_of(const jinja::Text& text, size_t first = 0,
                              std::optional<int32_t> after = std::nullopt,
                              int64_t most_tokens = INT64_MAX) const;
  bool ends_answer(int32_t token) const;
  std::optional<int32_t> find_end_of_answer() const;
  Answer answer_at(const Conversation& conversation, size_t index) const;

  Tokenizer tokenizer_;
  std::string name_;
  std::shared_ptr<const ChatRenderer> renderer_;
  std::optional<int32_t> end_of_answer_;
};

}  // namespace ingot::runtime
