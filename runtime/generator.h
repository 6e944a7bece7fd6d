#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <vector>

#include "runtime/generation.h"
#include "runtime/model/transformer.h"

namespace ingot::runtime {

class Decoding;

// Generates for any number of requests, with one pass over the weights for a token of each. They
// may join and leave between steps, and a request's tokens do not depend on the others if the model
// is quantized. Use it from one thread at a time, and not from a request's callbacks.
class Generator {
 public:
  using Id = int64_t;  // They count up from 0.

  struct Finished {
    Id id;
    Generation generation;       // After a failure, what there was of it.
    std::exception_ptr failure;  // Null unless it failed, or was cancelled through its session.
  };

  Generator();
  // Cancels the requests that are left.
  ~Generator();
  Generator(const Generator&) = delete;
  Generator& operator=(const Generator&) = delete;

  // Checks the request and copies it, with its prompt, and does no work yet. If it fails, nothing
  // has changed. The session shares its weights and back end with those of the other requests, and
  // may have another adapter. It must stay where it is, and be left alone, until the request has
  // finished.
  Id add(const Request& request);

  // Takes each request further: by a chunk of its prompt, or by a token and any right guesses after
  // it. Returns those that have finished. A request fails alone if the cause is its own, such as a
  // callback that throws; its session is then as after an exception in Session::generate().
  std::vector<Finished> step();

  // Ends a request at once, and returns what it has written. Its session keeps that and the prompt,
  // or neither if there is no token yet. Fails with kNotFound if the request has finished.
  Generation cancel(Id id);

  // What a request has written so far. It lasts until the next step, and fails as cancel() does.
  const Generation& so_far(Id id) const;

  bool is_idle() const { return requests_.empty(); }

 private:
  using Requests = std::vector<std::unique_ptr<Decoding>>;

  Requests::const_iterator find(Id id) const;
  void run_pass();

  Requests requests_;
  Id next_id_ = 0;
  // Of one pass. They are members so that a request that runs alone allocates nothing.
  std::vector<Decoding*> ready_;
  std::vector<Continuation> batch_;
  Tensor logits_;  // Room for those of several requests. One that runs alone has its session's.
};

}  // namespace ingot::runtime
