#pragma once

// Writes the bodies of OpenAI's protocol.

#include <chrono>
#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <vector>

#include "core/io/record_json.h"
#include "runtime/encoder.h"
#include "tools/serve/service.h"

namespace ingot::serve {

struct ErrorResponse {
  int status;
  std::string body;
};

ErrorResponse response_to(const std::exception_ptr& failure);

// The response to one CompletionRequest, as its answers come. Destroying it cancels them.
class Completion {
 public:
  Completion(CompletionRequest request, Service::Submission submission);

  bool streams() const { return request_.streams; }
  bool is_done() const { return unfinished_ == 0; }
  // Waits up to that long, and returns what is now to be sent: server-sent events, or if it does
  // not stream, nothing until the whole body. It throws the failure of any of its choices.
  std::string poll(std::chrono::milliseconds longest);

 private:
  using Update = runtime::Scheduler::Update;

  RecordJson envelope(RecordJson choices) const;
  RecordJson usage() const;
  // Of a stream's chunk, or for an update that holds all of an answer, of the whole body.
  RecordJson chat_choice(const Update& update);
  RecordJson plain_choice(const Update& update);

  CompletionRequest request_;
  Service::Submission submission_;
  std::string id_;
  int64_t created_;
  std::vector<std::optional<runtime::Answer>> answers_;
  std::vector<bool> has_begun_;
  std::vector<int64_t> offsets_;  // Of each choice's next token, in characters.
  int64_t unfinished_;
};

// `progress` may throw, to give up.
std::string embedding_response(const EmbeddingRequest& request, const runtime::Encoder& encoder,
                               const std::string& name, const Progress& progress);

}  // namespace ingot::serve
