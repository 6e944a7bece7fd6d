#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <semaphore>
#include <string>

#include "runtime/encoder.h"
#include "tools/serve/http_server.h"
#include "tools/serve/service.h"

namespace ingot::serve {

// OpenAI's routes for a language model, or for one that embeds. It serves from its construction to
// its destruction.
class Server {
 public:
  // It fails if the places could outgrow the memory that is free.
  Server(const runtime::Model& model, const ServiceOptions& options, HttpOptions http);

  int port() const { return http_->port(); }
  // Null for a model that embeds.
  const Service* service() const { return service_ ? &*service_ : nullptr; }

 private:
  // Parsing a body, and what follows until it is queued, takes many times its size.
  static constexpr int kBodiesAtOnce = 4;

  HttpResponse route(const HttpRequest& request);
  HttpResponse complete(const HttpRequest& request, bool is_chat);
  HttpResponse embed(const HttpRequest& request);
  HttpResponse models(std::string_view wanted) const;
  HttpResponse metrics() const;
  template <class Work>
  auto in_turn(const Work& work);

  std::string name_;
  int64_t started_;
  std::optional<Service> service_;
  std::optional<runtime::Encoder> encoder_;
  std::counting_semaphore<kBodiesAtOnce> turns_{kBodiesAtOnce};
  std::array<std::atomic<int64_t>, 6> responses_ = {};  // By the hundred of their status.
  std::optional<HttpServer> http_;                      // Last, since its threads use the rest.
};

}  // namespace ingot::serve
