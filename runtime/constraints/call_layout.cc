#include "runtime/constraints/call_layout.h"

#include <span>

#include "core/error.h"

namespace ingot::runtime {
namespace {

constexpr std::array<std::string_view, 2> kNames = {"first_probe", "second_probe"};

// What the assistant writes to call each of these tools, with the arguments of
// ArgumentStyle::sample.
std::string written_for(std::span<const std::string_view> names, const ChatFormat& chat,
                        const std::string& variables_json) {
  std::string tools;
  std::string calls;
  for (const std::string_view name : names) {
    const char* before = tools.empty() ? "[" : ", ";
    tools += format(
        R"({}{{"type": "function", "function": {{"name": "{}", "description": "A tool.", )"
        R"("parameters": {{"type": "object", "required": ["alpha", "beta"], "properties": {{)"
        R"("alpha": {{"type": "string", "description": "A text."}}, )"
        R"("beta": {{"type": "integer", "description": "A number."}}}}}}}}}})",
        before, name);
    calls += format(R"({}{{"id": "{}", "type": "function", "function": {{"name": "{}", )"
                    R"("arguments": {{"alpha": "one", "beta": 2}}}}}})",
                    before, CallLayout::kId, name);
  }
  std::string text =
      chat.last_answer({.messages = {{Role::kUser, "Question"},
                                     {.role = Role::kAssistant, .tool_calls_json = calls + "]"}},
                        .tools_json = tools + "]",
                        .variables_json = variables_json});
  text.erase(0, text.find_first_not_of(" \n"));
  return text;
}

// Takes what comes before `part` off the text, and then that.
std::optional<std::string> take_through(std::string_view part, std::string_view& text) {
  const size_t at = text.find(part);
  if (at == std::string_view::npos) return std::nullopt;
  std::string before(text.substr(0, at));
  text.remove_prefix(at + part.size());
  return before;
}

CallLayout layout_of_one(const std::string& written) {
  for (const ArgumentStyle& style : kArgumentStyles) {
    std::string_view rest = written;
    const std::optional<std::string> opening = take_through(kNames[0], rest);
    const std::optional<std::string> after_name = take_through(style.sample, rest);
    if (opening && after_name && !opening->empty() &&
        rest.find(kNames[0]) == std::string_view::npos)
      return {*opening, *after_name, std::nullopt, std::string(rest), style};
  }
  fail(ErrorCode::kUnsupported,
       "its chat template writes a call as '{:.200}', which Ingot cannot read", written);
}

}  // namespace

CallLayout call_layout_of(const ChatFormat& chat, const Conversation& conversation) {
  CallLayout layout;
  try {
    layout = layout_of_one(written_for({kNames.data(), 1}, chat, conversation.variables_json));
  } catch (const Error& error) {
    fail(ErrorCode::kUnsupported,
         "this model cannot call tools: {}. With a tool choice of 'none' it answers in plain text",
         error.what());
  }
  std::string two;
  try {
    two = written_for(kNames, chat, conversation.variables_json);
  } catch (const Error&) {
    return layout;  // Llama 3's templates refuse a second call.
  }
  const auto call = [&](size_t index) {
    return format("{}{}{}", kNames[index], layout.after_name, layout.arguments.sample);
  };
  std::string_view rest = two;
  if (take_through(call(0), rest) != layout.opening) return layout;
  const std::optional<std::string> between = take_through(call(1), rest);
  if (rest == layout.closing) layout.between = between;
  return layout;
}

}  // namespace ingot::runtime
