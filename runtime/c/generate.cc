#include <string>

#include "runtime/c/handles.h"
#include "runtime/chat.h"

struct ingot_chat {
  ingot_session session;
  ingot::runtime::Chat chat;
};

namespace {

using namespace ingot;
using namespace ingot::c_api;

struct StoppedByCallback {};

runtime::GenerateOptions translated(const ingot_generate_options& options,
                                    const runtime::GenerationDefaults& own) {
  // NaN is not negative, so it goes on to be refused.
  const auto given = [](auto value) { return value < 0 ? std::nullopt : std::optional(value); };
  const Sampling sampling = runtime::sampling_of(
      own, {given(options.temperature), given(options.top_k), given(options.top_p),
            given(options.min_p), given(options.repetition_penalty)});
  runtime::GenerateOptions result = {
      count_of(options.max_tokens), sampling, options.seed, {.lookup = options.lookup != 0}};
  for (const char* text : array_of(options.stop_strings, options.stop_string_count, "stop_strings"))
    result.stop_strings.emplace_back(&not_null(text, "a stop string"));
  return result;
}

ingot_stop_reason reason_of(runtime::StopReason reason) {
  if (reason == runtime::StopReason::kStopToken) return INGOT_STOP_TOKEN;
  if (reason == runtime::StopReason::kStopString) return INGOT_STOP_STRING;
  return reason == runtime::StopReason::kMaxTokens ? INGOT_STOP_MAX_TOKENS
                                                   : INGOT_STOP_CONTEXT_FULL;
}

// `run` takes the translated options and callback.
template <class Run>
ingot_status generate(ingot_session* session, const ingot_generate_options* given,
                      ingot_stop_reason* reason, const Run& run) {
  return with_session(session, [&](Conversation& c) {
    const ingot_generate_options options =
        options_of(given, ingot_generate_options INGOT_GENERATE_OPTIONS_INIT,
                   offsetof(ingot_generate_options, user) + sizeof(void*));
    std::string terminated;
    const auto on_text = [&](std::string_view piece) {
      if (piece.empty() || options.on_text == nullptr) return;
      terminated = piece;
      if (options.on_text(options.user, terminated.c_str(), piece.size()) != 0)
        throw StoppedByCallback();
    };
    ingot_stop_reason ending = INGOT_STOP_CALLBACK;
    c.logits = {};
    try {
      const runtime::GenerationDefaults& own = c.model.model.data().info.generation;
      ending = reason_of(run(c, translated(options, own), on_text).stop_reason);
    } catch (const StoppedByCallback&) {  // NOLINT(bugprone-empty-catch): `ending` says so.
    }
    if (reason != nullptr) *reason = ending;
  });
}

}  // namespace

ingot_status ingot_session_generate(ingot_session* session, const char* prompt, size_t size,
                                    const ingot_generate_options* options,
                                    ingot_stop_reason* reason) {
  return generate(session, options, reason, [&](Conversation& c, const auto&... settings) {
    return c.session.generate(text_of(prompt, size, "prompt"), settings...);
  });
}

ingot_status ingot_session_generate_from_tokens(ingot_session* session, const int32_t* prompt,
                                                size_t count, const ingot_generate_options* options,
                                                ingot_stop_reason* reason) {
  return generate(session, options, reason, [&](Conversation& c, const auto&... settings) {
    return c.session.generate(array_of(prompt, count, "prompt"), settings...);
  });
}

ingot_status ingot_chat_open(ingot_session* session, const ingot_chat_options* given,
                             ingot_chat** chat) {
  return with_session(session, [&](Conversation& c) {
    ingot_chat*& handle = not_null(chat, "chat");
    const ingot_chat_options options =
        options_of(given, ingot_chat_options INGOT_CHAT_OPTIONS_INIT,
                   offsetof(ingot_chat_options, reserved) + sizeof(int32_t));
    runtime::ChatOptions settings = {.drop_oldest_turns = options.drop_oldest_turns != 0};
    if (options.system != nullptr) settings.system = options.system;
    if (options.format != nullptr) settings.format = options.format;
    if (options.date != nullptr) settings.date = options.date;
    if (options.variables != nullptr) settings.variables_json = options.variables;
    handle = new ingot_chat{*session, runtime::Chat(c.session, settings)};
  });
}

void ingot_chat_close(ingot_chat* chat) { delete chat; }

ingot_status ingot_chat_reply(ingot_chat* chat, const char* message, size_t size,
                              const ingot_generate_options* options, ingot_stop_reason* reason) {
  if (chat == nullptr) return guarded([&] { not_null(chat, "chat"); });
  return generate(&chat->session, options, reason, [&](Conversation& c, const auto&... settings) {
    const int64_t before = chat->chat.dropped_turns();
    const auto report_dropped = [&] {
      if (const int64_t dropped = chat->chat.dropped_turns() - before; dropped > 0)
        c.model.log(
            format("The context was full, so the chat dropped its {} oldest turns.", dropped));
    };
    runtime::Generation result;
    try {
      result = chat->chat.reply(text_of(message, size, "message"), settings...);
    } catch (...) {
      report_dropped();
      throw;
    }
    report_dropped();
    return result;
  });
}

ingot_status ingot_chat_add_turn(ingot_chat* chat, const char* message, size_t message_size,
                                 const char* answer, size_t answer_size) {
  return guarded([&] {
    not_null(chat, "chat").session.conversation->exclusively([&] {
      chat->chat.add_turn(text_of(message, message_size, "message"),
                          text_of(answer, answer_size, "answer"));
    });
  });
}

size_t ingot_chat_turns(ingot_chat* chat) {
  size_t turns = 0;
  // Each has two messages, and a system message rounds away.
  with_session(chat == nullptr ? nullptr : &chat->session,
               [&](Conversation& /*same*/) { turns = chat->chat.messages().size() / 2; });
  return turns;
}
