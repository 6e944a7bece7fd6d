#pragma once

// What the C API's handles hold.

#include <atomic>
#include <memory>
#include <span>
#include <string>

#include "runtime/c/boundary.h"
#include "runtime/constraints/guide.h"
#include "runtime/session.h"

namespace ingot::runtime {
class Encoder;
}

struct ingot_model {
  ingot::runtime::Model model;
  std::shared_ptr<ingot::Backend> backend;
  ingot_log_sink sink;
  void* user;
  std::shared_ptr<const ingot::runtime::Encoder> encoder;  // Null if the model generates.
  std::shared_ptr<const ingot::runtime::Guide> guide;      // Null without a tokenizer.

  void log(const std::string& line) const {
    const ingot::StandardFloats mode;  // The sink may change it.
    if (sink != nullptr) sink(user, line.c_str());
  }
};

namespace ingot::c_api {

// While this thread waits in a host's executor, other threads are reading its kernels' buffers.
inline thread_local bool is_in_executor = false;

inline void check_outside_executor() {
  require(!is_in_executor, "this thread is waiting in Ingot's executor, so it cannot call Ingot");
}

// Sets model.encoder, if the model is one.
void open_encoder(ingot_model& model);

// Runs body() unless another call holds `busy`. `what` is that call's object.
template <class Body>
void exclusively(std::atomic<bool>& busy, std::string_view what, const Body& body) {
  check_outside_executor();
  require(!busy.exchange(true), "the {} is in another call", what);
  const auto release = [](std::atomic<bool>* flag) { *flag = false; };
  const std::unique_ptr<std::atomic<bool>, decltype(release)> held(&busy, release);
  body();
}

// Shared by a session's handle and its chats.
class Conversation {
 public:
  Conversation(const ingot_model& model, runtime::SessionOptions options)
      : model(model), session(model.model, (options.cancelled = &cancelled, options)) {}

  // Runs body() as the one call on this conversation.
  template <class Body>
  void exclusively(const Body& body) {
    c_api::exclusively(busy_, "session", [&] {
      cancelled = false;
      body();
    });
  }

  std::atomic<bool> cancelled = false;
  ingot_model model;
  runtime::Session session;
  std::span<const float> logits;  // Empty unless they are those of the next token.

 private:
  std::atomic<bool> busy_ = false;
};

}  // namespace ingot::c_api

struct ingot_session {
  std::shared_ptr<ingot::c_api::Conversation> conversation;
};

namespace ingot::c_api {

// Guards body(conversation) as the one call on the session.
template <class Body>
ingot_status with_session(ingot_session* session, const Body& body) {
  return guarded([&] {
    Conversation& conversation = *not_null(session, "session").conversation;
    conversation.exclusively([&] { body(conversation); });
  });
}

}  // namespace ingot::c_api
