#pragma once

// A conversation as plain values, before any template has laid it out.

#include <string>
#include <string_view>
#include <vector>

namespace ingot::runtime {

enum class Role { kSystem, kUser, kAssistant, kTool, kDeveloper };

// "system", "user", "assistant", "tool" and "developer".
Role role_named(std::string_view name);
std::string_view name_of(Role role);

// What has a structure of its own is JSON text, with its keys in the order in which they were
// written, since templates print them in that order. An empty string stands for none.
struct Message {
  Role role;
  std::string content;
  std::string reasoning;  // What the assistant thinks before it answers.
  // A list of {"type": "function", "function": {"name": ..., "arguments": {...}}}, each perhaps
  // with an "id".
  std::string tool_calls_json;
  // An object of whatever else a template may read of a message, such as "name" and "tool_call_id".
  std::string other_fields_json;
  bool is_trained = true;  // Whether a loss covers it, if it is the assistant's.

  bool operator==(const Message&) const = default;
};

struct Conversation {
  std::vector<Message> messages;
  std::string tools_json;      // A list of the tools' schemas.
  std::string documents_json;  // A list of the documents to answer from.
  std::string variables_json;  // An object of the template's variables, such as "enable_thinking".

  bool operator==(const Conversation&) const = default;
};

}  // namespace ingot::runtime
