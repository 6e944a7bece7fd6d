#include <utility>

#include "runtime/c/handles.h"

namespace {

using namespace ingot;
using namespace ingot::c_api;

runtime::SessionOptions session_options(const ingot_model& model,
                                        const ingot_session_options* given) {
  const ingot_session_options options =
      options_of(given, ingot_session_options INGOT_SESSION_OPTIONS_INIT,
                 offsetof(ingot_session_options, chunk) + sizeof(size_t));
  runtime::SessionOptions result = {model.backend, count_of(options.context)};
  if (options.chunk != 0) result.chunk = count_of(options.chunk);
  return result;
}

}  // namespace

ingot_status ingot_session_memory(const ingot_model* model, const ingot_session_options* options,
                                  size_t* bytes) {
  return guarded([&] {
    const ingot_model& opened = not_null(model, "model");
    not_null(bytes, "bytes") =
        runtime::Session(opened.model, session_options(opened, options)).most_bytes();
  });
}

ingot_status ingot_session_open(const ingot_model* model, const ingot_session_options* options,
                                ingot_session** session) {
  return guarded([&] {
    const ingot_model& opened = not_null(model, "model");
    ingot_session*& handle = not_null(session, "session");
    handle =
        new ingot_session{std::make_shared<Conversation>(opened, session_options(opened, options))};
  });
}

void ingot_session_close(ingot_session* session) { delete session; }

ingot_status ingot_session_prefill(ingot_session* session, const int32_t* tokens, size_t count) {
  return with_session(session, [&](Conversation& c) {
    const std::span<const int32_t> ids = array_of(tokens, count, "tokens");
    c.session.check(ids);
    c.logits = {};
    c.logits = c.session.feed(ids);
  });
}

ingot_status ingot_session_step(ingot_session* session, int32_t token) {
  return ingot_session_prefill(session, &token, 1);
}

ingot_status ingot_session_logits(ingot_session* session, const float** logits) {
  return with_session(session, [&](Conversation& c) {
    require(!c.logits.empty(), "there are logits only after a prefill or a step");
    not_null(logits, "logits") = c.logits.data();
  });
}

ingot_status ingot_session_tokens(ingot_session* session, const int32_t** tokens, size_t* count) {
  return with_session(session, [&](Conversation& c) {
    not_null(tokens, "tokens");
    not_null(count, "count") = c.session.tokens().size();
    *tokens = c.session.tokens().data();
  });
}

ingot_status ingot_session_score(ingot_session* session, const int32_t* tokens, size_t count,
                                 float* logprobs) {
  return with_session(session, [&](Conversation& c) {
    const std::span<float> target = array_of(logprobs, count, "logprobs");
    c.logits = {};
    std::ranges::copy(c.session.score(array_of(tokens, count, "tokens")), target.begin());
  });
}

ingot_status ingot_session_rewind(ingot_session* session, size_t count) {
  return with_session(session, [&](Conversation& c) {
    c.session.rewind(count_of(count));
    c.logits = {};
  });
}

void ingot_session_cancel(ingot_session* session) {
  if (session != nullptr) session->conversation->cancelled = true;
}

ingot_status ingot_session_save(ingot_session* session, void* bytes, size_t capacity,
                                size_t* count) {
  return with_session(session, [&](Conversation& c) {
    const auto target = array_of(static_cast<std::byte*>(bytes), capacity, "bytes");
    report_size(c.session.saved_size(), capacity, count);
    c.session.save(target.first(*count));
  });
}

ingot_status ingot_session_restore(ingot_session* session, const void* bytes, size_t size) {
  return with_session(session, [&](Conversation& c) {
    c.session.restore(array_of(static_cast<const std::byte*>(bytes), size, "bytes"));
    c.logits = {};
  });
}
