#pragma once

// An HTTP server for tests, whose replies may be as wrong as a test likes. It listens on a free
// loopback port, and answers one request at a time, on a thread of its own.

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace httplib {
class Server;
}

namespace ingot::testing {

struct HttpRequest {
  std::string method;
  std::string path;
  std::map<std::string, std::string> headers;

  // Empty if the header is absent.
  std::string header(const std::string& name) const;
};

struct HttpReply {
  int status = 200;
  std::map<std::string, std::string> headers;  // Content-Length is added if it is absent.
  std::string body;
  size_t cut_after = std::string::npos;  // Hang up after this much of the body.
  bool silent = false;                   // Send nothing, until the client hangs up.
};

class LoopbackServer {
 public:
  using Handler = std::function<HttpReply(const HttpRequest&)>;

  explicit LoopbackServer(Handler handler);
  ~LoopbackServer();

  const std::string& url() const { return url_; }
  // The requests since the last call.
  std::vector<HttpRequest> take_requests();
  // Refuses connections from now on.
  void stop();

 private:
  Handler handler_;
  std::unique_ptr<httplib::Server> server_;
  std::string url_;
  std::mutex mutex_;
  std::vector<HttpRequest> requests_;
  std::thread thread_;
};

}  // namespace ingot::testing
