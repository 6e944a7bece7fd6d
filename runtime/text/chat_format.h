#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/text/conversation.h"
#include "runtime/text/tokenizer.h"

namespace ingot::runtime {

struct ChatTokens {
  std::vector<int32_t> ids;
  // For each id: whether it is the assistant's own, as its words and the token that ends them are.
  std::vector<bool> is_answer;
};

struct ChatPrompt {
  std::vector<int32_t> ids;
  int32_t end_of_answer;
};

// How a family of models lays out a conversation. It adds no system message of its own. Immutable
// and thread-safe.
class ChatFormat {
 public:
  // "chatml", "llama2", "llama3" and "mistral".
  static std::vector<std::string> names();

  // Without a name, the one format whose control tokens the tokenizer has. Fails if there is no
  // such format or several, or if the named one's tokens are missing. "llama2" has no tokens of its
  // own, and is used only by name. With a date, "llama3" opens as Llama 3.1 and later do.
  explicit ChatFormat(Tokenizer tokenizer, std::string_view name = {}, std::string date = {});

  std::string_view name() const;

  // A message's content never becomes a control token. An answer is tokenized apart from the header
  // before it, as it is when the model writes it.
  ChatTokens encode(std::span<const Message> messages) const;
  // The messages, and the header of the answer that the model is to write.
  ChatPrompt prompt(std::vector<Message> messages) const;

 private:
  Tokenizer tokenizer_;
  std::string date_;
  size_t layout_ = 0;  // Its row in the table of formats.
};

}  // namespace ingot::runtime
