// Ingot for C++17 and later: owners of the C API's handles, which throw where it returns a status.
// ingot.h gives each call's rules, and handle() reaches the calls that are not repeated here.

#ifndef INGOT_HPP
#define INGOT_HPP

#include <algorithm>
#include <exception>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "ingot.h"

namespace ingot::api {

class Error : public std::runtime_error {
 public:
  explicit Error(ingot_status status) : std::runtime_error(ingot_last_error()), status_(status) {}
  ingot_status status() const { return status_; }

 private:
  ingot_status status_;
};

inline void check(ingot_status status) {
  if (status != INGOT_OK) throw Error(status);
}

// May throw, which stops the generation and reaches its caller.
using TextCallback = std::function<void(std::string_view piece)>;

struct Generation {
  std::string text;
  ingot_stop_reason stop_reason = INGOT_STOP_TOKEN;
};

namespace detail {

template <class Handle>
using Owner = std::unique_ptr<Handle, void (*)(Handle*)>;

template <class Handle, class Open, class... Arguments>
Owner<Handle> opened(void (*close)(Handle*), Open open, Arguments... arguments) {
  Handle* handle = nullptr;
  check(open(arguments..., &handle));
  return {handle, close};
}

// Asks `write` for the size first.
template <class Container, class Write, class... Arguments>
Container written(Write write, Arguments... arguments) {
  size_t count = 0;
  const ingot_status status = write(arguments..., nullptr, 0, &count);
  if (status != INGOT_BUFFER_TOO_SMALL) check(status);
  Container result(count, {});
  check(write(arguments..., result.data(), count, &count));
  return result;
}

template <class Generate, class Handle>
Generation generated(Generate generate, Handle* handle, std::string_view text,
                     const TextCallback& on_text, ingot_generate_options options) {
  struct State {
    const TextCallback& on_text;
    Generation result;
    std::exception_ptr failure;
  } state = {on_text, {}, nullptr};
  options.user = &state;
  options.on_text = [](void* user, const char* piece, size_t size) {
    State& own = *static_cast<State*>(user);
    try {
      own.result.text.append(piece, size);
      if (own.on_text) own.on_text({piece, size});
    } catch (...) {
      own.failure = std::current_exception();
      if (!own.failure) throw;  // The thread is exiting.
    }
    return own.failure ? 1 : 0;
  };
  check(generate(handle, text.data(), text.size(), &options, &state.result.stop_reason));
  if (state.failure) std::rethrow_exception(state.failure);
  return state.result;
}

inline std::vector<ingot_text> texts_of(const std::vector<std::string_view>& views) {
  std::vector<ingot_text> texts(views.size());
  for (size_t i = 0; i < views.size(); ++i) texts[i] = {views[i].data(), views[i].size()};
  return texts;
}

}  // namespace detail

// An encoder's results.
struct Scores {
  std::vector<float> values;       // ingot_model_output_size() of them for each text.
  std::vector<size_t> cut_tokens;  // For each text, how many of its tokens did not fit.
};
struct Tags {
  std::vector<ingot_span> spans;
  std::vector<size_t> cut_tokens;
};

class Model {
 public:
  explicit Model(const std::string& path,
                 const ingot_model_options& options = INGOT_MODEL_OPTIONS_INIT)
      : owner_(detail::opened(ingot_model_close, ingot_model_open, path.c_str(), &options)) {}
  Model(const void* bytes, size_t size,
        const ingot_model_options& options = INGOT_MODEL_OPTIONS_INIT)
      : owner_(detail::opened(ingot_model_close, ingot_model_open_memory, bytes, size, &options)) {}

  // The base's weights, shared, with the adapter of that file.
  Model(const Model& base, const std::string& adapter)
      : owner_(detail::opened(ingot_model_close, ingot_model_open_adapter, base.handle(),
                              adapter.c_str())) {}

  ingot_model* handle() const { return owner_.get(); }

  std::string metadata(const char* key = nullptr) const {
    auto text = detail::written<std::string>(ingot_model_metadata, handle(), key);
    text.pop_back();
    return text;
  }

  std::vector<int32_t> tokenize(std::string_view text,
                                uint32_t flags = INGOT_TOKENIZE_START) const {
    return detail::written<std::vector<int32_t>>(ingot_tokenize, handle(), text.data(), text.size(),
                                                 flags);
  }
  std::string detokenize(const std::vector<int32_t>& tokens) const {
    return detail::written<std::string>(ingot_detokenize, handle(), tokens.data(), tokens.size());
  }

  // These four are an encoder's.
  using Texts = std::vector<std::string_view>;
  Scores embed(const Texts& texts,
               const ingot_encode_options& options = INGOT_ENCODE_OPTIONS_INIT) const {
    return scored(ingot_embed, texts.size(), options, detail::texts_of(texts).data());
  }
  // `seconds` is empty, or pairs each text with another.
  Scores classify(const Texts& texts, const Texts& seconds = {},
                  const ingot_encode_options& options = INGOT_ENCODE_OPTIONS_INIT) const {
    if (!seconds.empty() && seconds.size() != texts.size())
      throw std::invalid_argument("each text needs one second text");
    return scored(ingot_classify, texts.size(), options, detail::texts_of(texts).data(),
                  seconds.empty() ? nullptr : detail::texts_of(seconds).data());
  }
  Scores rerank(std::string_view query, const Texts& documents,
                const ingot_encode_options& options = INGOT_ENCODE_OPTIONS_INIT) const {
    return scored(ingot_rerank, documents.size(), options, ingot_text{query.data(), query.size()},
                  detail::texts_of(documents).data());
  }
  Tags tag(const Texts& texts,
           const ingot_encode_options& options = INGOT_ENCODE_OPTIONS_INIT) const {
    // A span has at least a token and a byte.
    size_t count = 0;
    for (const std::string_view text : texts)
      count += std::min(text.size(), ingot_model_max_context(handle()));
    Tags tags = {std::vector<ingot_span>(count), std::vector<size_t>(texts.size())};
    check(ingot_tag(handle(), detail::texts_of(texts).data(), texts.size(), &options,
                    tags.spans.data(), count, &count, tags.cut_tokens.data()));
    tags.spans.resize(count);
    return tags;
  }

 private:
  template <class Score, class... Inputs>
  Scores scored(Score score, size_t count, const ingot_encode_options& options,
                Inputs... inputs) const {
    Scores scores = {std::vector<float>(count * ingot_model_output_size(handle())),
                     std::vector<size_t>(count)};
    check(score(handle(), inputs..., count, &options, scores.values.data(), scores.values.size(),
                scores.cut_tokens.data()));
    return scores;
  }

  detail::Owner<ingot_model> owner_;
};

class Session {
 public:
  explicit Session(const Model& model,
                   const ingot_session_options& options = INGOT_SESSION_OPTIONS_INIT)
      : owner_(detail::opened(ingot_session_close, ingot_session_open, model.handle(), &options)),
        vocabulary_(ingot_model_vocabulary_size(model.handle())) {}

  ingot_session* handle() const { return owner_.get(); }

  void prefill(const std::vector<int32_t>& tokens) {
    check(ingot_session_prefill(handle(), tokens.data(), tokens.size()));
  }
  void step(int32_t token) { check(ingot_session_step(handle(), token)); }
  std::vector<float> logits() {
    const float* values = nullptr;
    check(ingot_session_logits(handle(), &values));
    return {values, values + vocabulary_};
  }
  std::vector<int32_t> tokens() {
    const int32_t* values = nullptr;
    size_t count = 0;
    check(ingot_session_tokens(handle(), &values, &count));
    return {values, values + count};
  }

  // `on_text` takes the place of the options' callback.
  Generation generate(std::string_view prompt, const TextCallback& on_text = {},
                      const ingot_generate_options& options = INGOT_GENERATE_OPTIONS_INIT) {
    return detail::generated(ingot_session_generate, handle(), prompt, on_text, options);
  }

  std::vector<float> score(const std::vector<int32_t>& continuation) {
    std::vector<float> logprobs(continuation.size());
    check(ingot_session_score(handle(), continuation.data(), continuation.size(), logprobs.data()));
    return logprobs;
  }

  void cancel() { ingot_session_cancel(handle()); }
  void rewind(size_t count) { check(ingot_session_rewind(handle(), count)); }
  std::string save() { return detail::written<std::string>(ingot_session_save, handle()); }
  void restore(std::string_view saved) {
    check(ingot_session_restore(handle(), saved.data(), saved.size()));
  }

 private:
  detail::Owner<ingot_session> owner_;
  size_t vocabulary_;
};

class Chat {
 public:
  explicit Chat(const Session& session, const ingot_chat_options& options = INGOT_CHAT_OPTIONS_INIT)
      : owner_(detail::opened(ingot_chat_close, ingot_chat_open, session.handle(), &options)) {}

  ingot_chat* handle() const { return owner_.get(); }

  Generation reply(std::string_view message, const TextCallback& on_text = {},
                   const ingot_generate_options& options = INGOT_GENERATE_OPTIONS_INIT) {
    return detail::generated(ingot_chat_reply, handle(), message, on_text, options);
  }
  void add_turn(std::string_view message, std::string_view answer) {
    check(ingot_chat_add_turn(handle(), message.data(), message.size(), answer.data(),
                              answer.size()));
  }

 private:
  detail::Owner<ingot_chat> owner_;
};

class Batch {
 public:
  explicit Batch(const Model& model, const ingot_batch_options& options = INGOT_BATCH_OPTIONS_INIT)
      : owner_(detail::opened(ingot_batch_close, ingot_batch_open, model.handle(), &options)) {}

  ingot_batch* handle() const { return owner_.get(); }

  int64_t add(const ingot_request& request,
              const ingot_generate_options& options = INGOT_GENERATE_OPTIONS_INIT) {
    int64_t id = 0;
    check(ingot_batch_add(handle(), &request, &options, &id));
    return id;
  }
  void cancel(int64_t id) { ingot_batch_cancel(handle(), id); }
  size_t size() const { return ingot_batch_size(handle()); }
  // They last until the next step.
  std::vector<const ingot_update*> step() {
    const ingot_update* const* updates = nullptr;
    size_t count = 0;
    check(ingot_batch_step(handle(), &updates, &count));
    return {updates, updates + count};
  }

 private:
  detail::Owner<ingot_batch> owner_;
};

}  // namespace ingot::api

#endif
