#pragma once

// Runs a model's chat template on a conversation, with the variables that transformers'
// apply_chat_template gives it, and finds out what of the conversation the text lacks.

#include <cstdint>
#include <ctime>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/text/conversation.h"
#include "runtime/text/jinja/template.h"
#include "runtime/text/tokenizer.h"

namespace ingot::runtime {

// The parts of a message, as the sources of a jinja::Text tell them apart.
enum class MessagePart : uint8_t { kContent, kReasoning, kToolCalls, kOtherFields };

int32_t source_of(size_t message, MessagePart part);
bool has_source(const jinja::Text& text, int32_t source);

// Without the white space around it.
std::string_view trimmed(std::string_view text);

// What a family of models writes around its reasoning, with its usual white space.
struct ReasoningTags {
  std::string_view open;
  std::string_view close;
};

struct RenderedChat {
  jinja::Text text;
  // For people: the first thing that the model would need and that the template leaves out, such as
  // "the tools". Empty if there is none. Templates may drop what the assistant wrote and thought.
  std::string left_out;
};

// Immutable and thread-safe.
class ChatRenderer {
 public:
  using Variables = std::vector<std::pair<std::string, jinja::Value>>;

  // `variables` override the special tokens, and a conversation's own override both. The clock is
  // read once, here, so that a long chat does not change under the model at midnight.
  ChatRenderer(const ChatSettings& settings, const Variables& variables);

  // Lays out the first `count` messages; if `for_answer`, with the header of the assistant's next
  // turn. Templates differ in how they want a tool call, so it takes the first spelling that works.
  RenderedChat render(const Conversation& conversation, size_t count, bool for_answer) const;

  // Whether a template reads a variable of this name.
  bool reads(std::string_view variable) const;
  // Null unless the template has such tags.
  const ReasoningTags* reasoning_tags() const { return reasoning_tags_; }
  // Those, or the ones that the template puts around reasoning that is a part of the content.
  const ReasoningTags* written_reasoning_tags() const;

 private:
  struct Spelling {
    bool null_for_no_content;
    bool arguments_as_text;
  };

  jinja::Value value_of(const Message& message, size_t index, Spelling spelling) const;
  jinja::Text run(const Conversation& conversation, std::span<const Message> messages,
                  bool for_answer, Spelling spelling) const;
  std::string left_out_of(const jinja::Text& text, const Conversation& conversation,
                          std::span<const Message> messages, bool for_answer,
                          Spelling spelling) const;

  jinja::Template template_;
  std::optional<jinja::Template> tool_use_template_;
  Variables variables_;
  std::tm now_ = {};
  const ReasoningTags* reasoning_tags_;
  bool takes_reasoning_as_part_;  // Of the content, as Mistral's do.
};

}  // namespace ingot::runtime
