#pragma once

// HTTP within limits, on cpp-httplib. It knows nothing of models, and logs nothing.

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "tools/serve/access.h"

namespace ingot::serve {

struct HttpOptions {
  std::string host = "127.0.0.1";
  int port = 8080;  // 0 takes any that is free.
  Access access;
  int connections = 128;  // That are served at once. As many more wait, and any others are closed.
  int64_t most_body_bytes = 4'000'000;
  // For a request to arrive in whole, and for a client to take any one piece of a response.
  std::chrono::milliseconds patience = std::chrono::seconds(20);
  std::function<void(int status)> on_response;  // It runs on many threads at once.

  // Fails if other machines could reach the host, and there is no key.
  void check() const;
};

struct HttpRequest {
  std::string_view method;
  std::string_view path;
  std::string_view body;
  std::function<bool()> is_abandoned;  // By its client, or because the server is stopping.
};

struct HttpResponse {
  std::string body;
  std::string content_type = "application/json";
  // If set, in place of the body. It appends what is ready, soon, and returns whether more follows.
  std::function<bool(std::string& piece)> stream;
};

class HttpServer {
 public:
  // It runs on many threads at once. What it throws is answered as response_to() says. Only GET
  // /health needs no key.
  using Handler = std::function<HttpResponse(const HttpRequest&)>;

  // It is listening when this returns.
  HttpServer(const HttpOptions& options, Handler handler);
  // Abandons the requests that are under way.
  ~HttpServer();

  int port() const;

 private:
  class Implementation;
  std::unique_ptr<Implementation> implementation_;
};

}  // namespace ingot::serve
