#pragma once

// How a model writes calls of tools, found by having its chat template show some.

#include <optional>
#include <string>
#include <string_view>

#include "runtime/constraints/notation.h"
#include "runtime/text/chat_format.h"

namespace ingot::runtime {

// Calls are `opening`, then a name, `after_name` and the arguments, again after each `between`, and
// then `closing`.
struct CallLayout {
  // Wherever those have this, the model writes as many letters and digits of its own.
  static constexpr std::string_view kId = "Q7xQ7xQ7x";

  std::string opening;
  std::string after_name;
  std::optional<std::string> between;  // None if the template takes only one call in a turn.
  std::string closing;
  ArgumentStyle arguments;
};

// With the conversation's variables. Fails with kUnsupported if the template shows no calls, or
// shows them in a way that is none of kArgumentStyles.
CallLayout call_layout_of(const ChatFormat& chat, const Conversation& conversation);

}  // namespace ingot::runtime
