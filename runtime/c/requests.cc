#include "runtime/c/requests.h"

#include "core/io/json.h"
#include "runtime/c/boundary.h"
#include "runtime/c/generate_options.h"
#include "runtime/text/utf8.h"

namespace ingot::c_api {
namespace {

std::string text_or_empty(const char* text) { return text == nullptr ? "" : text; }

std::string quoted(const char* text, std::string_view name) {
  runtime::check_utf8(&not_null(text, name));
  return Json(text).dump();
}

// The arguments stay text, so that their keys keep their order.
std::string json_of(const ingot_tool_call& call) {
  const char* arguments = call.arguments == nullptr ? "{}" : call.arguments;
  with_subject("a call's arguments", [&] { parse_json_object(arguments); });
  return format(R"({{{}"type": "function", "function": {{"name": {}, "arguments": {}}}}})",
                call.id == nullptr ? "" : format(R"("id": {}, )", quoted(call.id, "id")),
                quoted(call.name, "a call's name"), arguments);
}

runtime::Message message_of(const ingot_message& given) {
  runtime::Message message = {runtime::role_named(&not_null(given.role, "the role")),
                              text_or_empty(given.content), text_or_empty(given.reasoning)};
  std::string& calls = message.tool_calls_json;
  for (const ingot_tool_call& call :
       array_of(given.tool_calls, given.tool_call_count, "tool_calls"))
    calls += (calls.empty() ? "[" : ", ") + json_of(call);
  if (!calls.empty()) calls += "]";
  require(message.role == runtime::Role::kAssistant || (calls.empty() && message.reasoning.empty()),
          "only the assistant has reasoning and tool calls");
  if (given.tool_call_id != nullptr)
    message.other_fields_json =
        format(R"({{"tool_call_id": {}}})", quoted(given.tool_call_id, "id"));
  return message;
}

}  // namespace

runtime::Query query_of(const ingot_request& request, const ingot_generate_options& options,
                        const runtime::Model& model) {
  require(options.on_text == nullptr, "a batch gives text in its updates, and calls no on_text");
  require(
      (request.messages != nullptr) + (request.prompt != nullptr) + (request.tokens != nullptr) ==
          1,
      "a request needs exactly one of messages, prompt and tokens");
  runtime::Query query = {.options = translated(options, model.generation()),
                          .format = format_of(options),
                          .chat_format = text_or_empty(request.format),
                          .date = text_or_empty(request.date),
                          .variables_json = text_or_empty(request.variables)};
  if (request.logprobs >= 0) query.options.logprobs = request.logprobs;
  if (request.tool_choice != nullptr) query.tools = runtime::ToolChoice::named(request.tool_choice);
  query.tools.allows_several = request.at_most_one_call == 0;
  if (request.messages == nullptr) {
    require(request.tools == nullptr && request.format == nullptr && request.date == nullptr &&
                request.variables == nullptr,
            "tools, format, date and variables need messages");
    const auto tokens = array_of(request.tokens, request.token_count, "tokens");
    query.prompt.emplace<std::vector<int32_t>>(tokens.begin(), tokens.end());
    if (request.prompt != nullptr) query.prompt.emplace<std::string>(request.prompt);
    return query;
  }
  auto& conversation = query.prompt.emplace<runtime::Conversation>();
  conversation.tools_json = text_or_empty(request.tools);
  for (const ingot_message& message :
       array_of(request.messages, request.message_count, "messages")) {
    conversation.messages.push_back(
        with_subject(format("message {}", conversation.messages.size() + 1),
                     [&] { return message_of(message); }));
  }
  return query;
}

void ShownUpdate::show(const runtime::Scheduler::Update& source) {
  logprobs.clear();
  for (const runtime::Logprobs& row : source.logprobs) {
    logprobs.push_back({row.chosen.token, row.chosen.logprob});
    for (const auto& [token, logprob] : row.top) logprobs.push_back({token, logprob});
  }
  view = {.request = source.id,
          .content = source.text.content.c_str(),
          .content_size = source.text.content.size(),
          .reasoning = source.text.reasoning.c_str(),
          .reasoning_size = source.text.reasoning.size(),
          .logprobs = logprobs.data(),
          .logprob_rows = source.logprobs.size(),
          .logprob_columns = source.logprobs.empty() ? 0 : 1 + source.logprobs.front().top.size(),
          .is_last = source.is_last() ? 1 : 0};
  const Failure failure = source.failure ? failure_of(source.failure) : Failure{INGOT_OK, ""};
  view.status = failure.status;
  view.error = failure.message;
  if (!source.answer) return;
  const runtime::Answer& answer = *source.answer;
  tool_calls.clear();
  for (const runtime::ToolCall& call : answer.tool_calls)
    tool_calls.push_back({call.id.c_str(), call.name.c_str(), call.arguments_json.c_str()});
  view.stop_reason = reason_of(answer.generation.stop_reason);
  view.is_cut_short = answer.is_cut_short ? 1 : 0;
  view.tool_calls = tool_calls.data();
  view.tool_call_count = tool_calls.size();
  view.tokens = answer.generation.tokens.data();
  view.token_count = answer.generation.tokens.size();
  view.prompt_tokens = answer.prompt_tokens;
  view.reused_tokens = answer.reused_tokens;
}

}  // namespace ingot::c_api
