#pragma once

#include "ptq/data/fields.h"
#include "ptq/data/tool_use.h"
#include "runtime/text/conversation.h"

namespace ingot::ptq {

inline constexpr FieldNames kSystemNames = {"system", "system_prompt", "system_message"};

// Gathers a record's turns, and reads the fields that any layout of a conversation may have beside
// them: a system message, tools, documents and the template's variables.
class ConversationBuilder {
 public:
  // `record` must outlive this. `wraps_tools` is ToolUse's `wrap`.
  ConversationBuilder(Fields& record, bool wraps_tools);

  void add(runtime::Message message);
  // Without `is_trained`, none of them is trained, whatever it says.
  void add_messages(const Field& list, bool is_trained);
  // Alpaca's `history`, of pairs of a question and its answer. Those answers are trained too.
  void add_history();

  // Fails if there is no message.
  runtime::Conversation finish();

 private:
  void add_system_message();

  Fields& record_;
  ToolUse tools_;
  runtime::Conversation conversation_;
};

}  // namespace ingot::ptq
