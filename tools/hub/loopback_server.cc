#include "tools/hub/loopback_server.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <sstream>
#include <utility>

#include "core/error.h"

namespace ingot::testing {
namespace {

HttpRequest read_request(int connection) {
  std::string text;
  for (char c = 0; !text.ends_with("\r\n\r\n") && recv(connection, &c, 1, 0) == 1;) text += c;
  std::erase(text, '\r');
  std::istringstream lines(text);
  HttpRequest request;
  lines >> request.method >> request.path;
  for (std::string line; std::getline(lines, line);) {
    const size_t colon = line.find(": ");
    if (colon != std::string::npos) request.headers[line.substr(0, colon)] = line.substr(colon + 2);
  }
  return request;
}

}  // namespace

std::string HttpRequest::header(const std::string& name) const {
  return headers.contains(name) ? headers.at(name) : "";
}

LoopbackServer::LoopbackServer(Handler handler)
    : handler_(std::move(handler)), listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(listener_, generic, size) != 0 || listen(listener_, 8) != 0 ||
      getsockname(listener_, generic, &size) != 0) {
    fail(ErrorCode::kIo, "cannot listen on a loopback port");
  }
  url_ = format("http://127.0.0.1:{}", ntohs(address.sin_port));
  thread_ = std::thread([this] {
    for (int connection = 0; (connection = accept(listener_, nullptr, nullptr)) >= 0;) {
      answer(connection);
      close(connection);
    }
  });
}

LoopbackServer::~LoopbackServer() {
  stop();
  close(listener_);
}

std::vector<HttpRequest> LoopbackServer::take_requests() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(requests_, {});
}

void LoopbackServer::stop() {
  shutdown(listener_, SHUT_RDWR);
  if (thread_.joinable()) thread_.join();
}

void LoopbackServer::answer(int connection) {
  const HttpRequest request = read_request(connection);
  HttpReply reply = handler_(request);
  {
    const std::scoped_lock lock(mutex_);
    requests_.push_back(request);
  }
  if (reply.silent) {
    char ignored = 0;
    recv(connection, &ignored, 1, 0);
    return;
  }
  reply.headers.emplace("Content-Length", std::to_string(reply.body.size()));
  std::string text = format("HTTP/1.1 {} Mock\r\nConnection: close\r\n", reply.status);
  for (const auto& [name, value] : reply.headers) text += format("{}: {}\r\n", name, value);
  text += "\r\n";
  if (request.method != "HEAD") text += reply.body.substr(0, reply.cut_after);
  send(connection, text.data(), text.size(), MSG_NOSIGNAL);
}

}  // namespace ingot::testing
