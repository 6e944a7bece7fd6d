#pragma once

// Lists of messages, as OpenAI's format and ShareGPT's write them.

#include <vector>

#include "ptq/data/fields.h"
#include "ptq/data/tool_use.h"
#include "runtime/text/conversation.h"

namespace ingot::ptq {

inline constexpr FieldNames kReasoningNames = {"reasoning_content", "reasoning", "thinking"};

// Whether a text, such as a cell, spells a list of messages, in JSON or as Python prints it.
bool spells_messages(std::string_view text);
// Whether the list's messages have ShareGPT's `from`, and not `role`.
bool is_sharegpt(RecordJson& list);

// Fails if a record or a message has images, audio or video.
void refuse_media(Fields& fields);

// The list is moved from.
std::vector<runtime::Message> read_messages(RecordJson& list, ToolUse& tools);

}  // namespace ingot::ptq
