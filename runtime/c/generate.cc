#include <string>

#include "runtime/c/generate_options.h"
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

// `run` takes the translated options and callback.
template <class Run>
ingot_status generate(ingot_session* session, const ingot_generate_options* given,
                      ingot_stop_reason* reason, const Run& run) {
  return with_session(session, [&](Conversation& c) {
    const ingot_generate_options options = whole_options(given);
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
      runtime::GenerateOptions settings = translated(options, c.model.model.generation());
      if (runtime::AnswerFormat format = format_of(options); !format.is_free()) {
        c.model.model.tokenizer();  // Fails if there is none, and so no guide.
        settings.constraint = c.model.guide->guide({std::move(format)}).constraint;
      }
      ending = reason_of(run(c, settings, on_text).stop_reason);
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
