#include "runtime/hub/loopback_server.h"

#include <httplib.h>

#include <chrono>
#include <utility>

#include "core/error.h"

namespace ingot::testing {

std::string HttpRequest::header(const std::string& name) const {
  return headers.contains(name) ? headers.at(name) : "";
}

LoopbackServer::LoopbackServer(Handler handler)
    : handler_(std::move(handler)), server_(std::make_unique<httplib::Server>()) {
  server_->new_task_queue = [] { return new httplib::ThreadPool(1); };
  server_->set_keep_alive_max_count(1);  // Closing the connection is what cuts a body short.
  // This hook comes last, so the library has no chance to correct a reply's range or length.
  server_->set_post_routing_handler([this](const httplib::Request& asked, httplib::Response& sent) {
    const HttpRequest request = {
        asked.method, asked.target, {asked.headers.begin(), asked.headers.end()}};
    HttpReply reply = handler_(request);
    {
      const std::scoped_lock lock(mutex_);
      requests_.push_back(request);
    }
    while (reply.silent && !asked.is_connection_closed())
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    reply.headers.emplace("Content-Length", std::to_string(reply.body.size()));
    reply.headers.emplace("Connection", "close");
    sent.status = reply.status;
    sent.headers = {reply.headers.begin(), reply.headers.end()};
    sent.body = reply.body.substr(0, reply.cut_after);
  });
  const int port = server_->bind_to_any_port("127.0.0.1");
  if (port < 0) fail(ErrorCode::kIo, "cannot listen on a loopback port");
  url_ = format("http://127.0.0.1:{}", port);
  thread_ = std::thread([this] { server_->listen_after_bind(); });
  server_->wait_until_ready();
}

LoopbackServer::~LoopbackServer() { stop(); }

std::vector<HttpRequest> LoopbackServer::take_requests() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(requests_, {});
}

void LoopbackServer::stop() {
  server_->stop();
  if (thread_.joinable()) thread_.join();
}

}  // namespace ingot::testing
