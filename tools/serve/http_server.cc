#include "tools/serve/http_server.h"

// The library's own is 5, and a client beyond it waits a second before it tries again.
#define CPPHTTPLIB_LISTEN_BACKLOG 512
#include <httplib.h>

#include <atomic>
#include <thread>
#include <utility>

#include "tools/serve/request_error.h"
#include "tools/serve/responses.h"

namespace ingot::serve {
namespace {

using Clock = std::chrono::steady_clock;

// The library limits only each wait for a byte, so a client could drip a request for ever.
class ImpatientStream final : public httplib::Stream {
 public:
  ImpatientStream(httplib::Stream& inner, Clock::time_point deadline,
                  const std::atomic<bool>& is_stopping)
      : inner_(inner), deadline_(deadline), is_stopping_(is_stopping) {}

  bool has_failed() const { return has_failed_; }
  // Its connection then closes after the response.
  void read_no_more() { has_failed_ = true; }

  ssize_t read(char* bytes, size_t size) override {
    constexpr time_t kMicrosecondsBetweenLooks = 100'000;
    while (!has_failed_ && !inner_.is_readable()) {
      has_failed_ = Clock::now() > deadline_ || is_stopping_;
      if (httplib::detail::select_read(socket(), 0, kMicrosecondsBetweenLooks) != 0) break;
    }
    return has_failed_ ? -1 : inner_.read(bytes, size);
  }
  ssize_t write(const char* bytes, size_t size) override { return inner_.write(bytes, size); }
  bool is_readable() const override { return inner_.is_readable(); }
  bool wait_readable() const override { return inner_.wait_readable(); }
  bool wait_writable() const override { return inner_.wait_writable(); }
  bool is_peer_alive() const override { return inner_.is_peer_alive(); }
  void get_remote_ip_and_port(std::string& ip, int& port) const override {
    inner_.get_remote_ip_and_port(ip, port);
  }
  void get_local_ip_and_port(std::string& ip, int& port) const override {
    inner_.get_local_ip_and_port(ip, port);
  }
  socket_t socket() const override { return inner_.socket(); }
  time_t duration() const override { return inner_.duration(); }

 private:
  httplib::Stream& inner_;
  Clock::time_point deadline_;
  const std::atomic<bool>& is_stopping_;
  bool has_failed_ = false;
};

// Of the request that this thread is answering.
constinit thread_local ImpatientStream* current_stream = nullptr;

Credentials credentials_of(const httplib::Request& request) {
  const auto header = [&](const char* name) {
    return request.has_header(name) ? std::optional(request.get_header_value(name)) : std::nullopt;
  };
  return {header("Host"), header("Origin"), header("Sec-Fetch-Site"), header("Authorization")};
}

void refuse(const std::exception_ptr& failure, httplib::Response& response) {
  const ErrorResponse error = response_to(failure);
  response.status = error.status;
  response.set_content(error.body, "application/json");
  if (error.status == 429) response.set_header("Retry-After", "1");
}

}  // namespace

void HttpOptions::check() const {
  require(is_loopback(host) || !access.key.empty(),
          "other machines could reach {}, so it needs a key: set INGOT_API_KEY, or give "
          "--api-key-file",
          host);
}

class HttpServer::Implementation final : public httplib::Server {
 public:
  Implementation(const HttpOptions& options, HttpServer::Handler handler)
      : options_(options), handler_(std::move(handler)) {
    options.check();
    new_task_queue = [count = static_cast<size_t>(options.connections)] {
      return new httplib::ThreadPool(count, count, count);
    };
    // The library's own, SO_REUSEPORT, would let a second server take half of the requests.
    set_socket_options(
        [](socket_t socket) { httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1); });
    set_tcp_nodelay(true);
    set_payload_max_length(options.most_body_bytes);
    set_write_timeout(options.patience);
    route();
    port = options.port == 0                          ? bind_to_any_port(options.host)
           : bind_to_port(options.host, options.port) ? options.port
                                                      : -1;
    if (port < 0) {
      fail(ErrorCode::kIo,
           "cannot listen on {}, port {}: the port is taken, or that is no address of "
           "this machine",
           options.host, options.port);
    }
    listener_ = std::thread([this] { listen_after_bind(); });
    wait_until_ready();
  }

  ~Implementation() override {
    is_stopping_ = true;
    stop();
    listener_.join();
  }

  int port = 0;

 private:
  void route() {
    set_pre_routing_handler(std::bind_front(&Implementation::admit, this));
    Get(".*", [this](const httplib::Request& request, httplib::Response& response) {
      answer(request, "", response);
    });
    Post(".*", [this](const httplib::Request& request, httplib::Response& response,
                      const httplib::ContentReader& read) {
      answer(request, body_of(request, read, response), response);
    });
    set_exception_handler([](const httplib::Request& /*request*/, httplib::Response& response,
                             const std::exception_ptr& failure) { refuse(failure, response); });
    set_error_handler([](const httplib::Request& /*request*/, httplib::Response& response) {
      if (!response.body.empty()) return;
      refuse(std::make_exception_ptr(
                 RequestError(response.status, httplib::status_message(response.status))),
             response);
    });
    set_post_routing_handler(
        [this](const httplib::Request& /*request*/, httplib::Response& response) {
          if (options_.on_response) options_.on_response(response.status);
        });
  }

  // Before any of the body is kept.
  HandlerResponse admit(const httplib::Request& request, httplib::Response& response) const {
    const Credentials given = credentials_of(request);
    options_.access.check_sender(given);
    if (given.origin) {
      response.set_header("Access-Control-Allow-Origin", *given.origin);
      response.set_header("Vary", "Origin");
    }
    if (request.method == "OPTIONS") {
      response.status = 204;
      response.set_header("Access-Control-Allow-Methods", "GET, POST");
      response.set_header("Access-Control-Allow-Headers", "*, Authorization");
      return HandlerResponse::Handled;
    }
    if (request.path != "/health" || request.method != "GET") options_.access.check_key(given);
    if (request.method != "GET" && request.method != "HEAD" && request.method != "POST")
      throw RequestError(405, "only GET and POST are supported");
    return HandlerResponse::Unhandled;
  }

  // Whatever its Content-Type says, since `curl -d` calls JSON a form.
  std::string body_of(const httplib::Request& request, const httplib::ContentReader& read,
                      httplib::Response& response) const {
    if (request.is_multipart_form_data()) throw RequestError(415, "the body must be JSON");
    std::string body;
    if (read([&](const char* bytes, size_t size) { return body.append(bytes, size), true; }))
      return body;
    // The library would skip this body a second time, and so swallow the next request.
    current_stream->read_no_more();
    response.set_header("Connection", "close");
    if (response.status == 413)
      throw RequestError(413, format("the body has more than {} bytes", options_.most_body_bytes));
    throw RequestError(400, "the body is cut short, compressed, or came too slowly");
  }

  void answer(const httplib::Request& request, std::string_view body,
              httplib::Response& response) const {
    const auto is_abandoned = [this, is_closed = request.is_connection_closed] {
      return is_stopping_ || is_closed();
    };
    HttpResponse made = handler_({request.method, request.path, body, is_abandoned});
    if (!made.stream) return response.set_content(std::move(made.body), made.content_type);
    response.set_header("Cache-Control", "no-cache");
    response.set_chunked_content_provider(
        made.content_type,
        [is_abandoned, next = std::move(made.stream)](size_t /*offset*/, httplib::DataSink& sink) {
          std::string piece;
          const bool goes_on = next(piece);
          if (is_abandoned() || (!piece.empty() && !sink.write(piece.data(), piece.size())))
            return false;
          if (!goes_on) sink.done();
          return true;
        });
  }

  bool process_and_close_socket(socket_t socket) override {
    const auto serve = [&](httplib::Stream& inner, bool is_last, bool& is_closed) {
      ImpatientStream stream(inner, Clock::now() + options_.patience, is_stopping_);
      current_stream = &stream;
      return process_request(stream, "", 0, "", 0, is_last, is_closed, nullptr) &&
             !stream.has_failed();
    };
    bool succeeded = false;
    try {
      succeeded = httplib::detail::process_server_socket(
          svr_sock_, socket, keep_alive_max_count_, keep_alive_timeout_sec_, read_timeout_sec_,
          read_timeout_usec_, write_timeout_sec_, write_timeout_usec_, serve);
    } catch (const std::bad_alloc&) {
      succeeded = false;  // It ends only this connection.
    }
    httplib::detail::shutdown_socket(socket);
    httplib::detail::close_socket(socket);
    return succeeded;
  }

  HttpOptions options_;
  HttpServer::Handler handler_;
  std::atomic<bool> is_stopping_ = false;
  std::thread listener_;
};

HttpServer::HttpServer(const HttpOptions& options, Handler handler)
    : implementation_(std::make_unique<Implementation>(options, std::move(handler))) {}

HttpServer::~HttpServer() = default;

int HttpServer::port() const { return implementation_->port; }

}  // namespace ingot::serve
