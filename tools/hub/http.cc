#include "tools/hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <chrono>
#include <exception>
#include <utility>

#include "core/error.h"

namespace ingot::hub {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kTickInterval = std::chrono::milliseconds(500);
constexpr long kMaxRedirects = 10;

// One request's state, shared with libcurl's callbacks.
struct Transfer {
  const HttpClient::Receive& receive;
  const HttpClient::Tick& tick;
  Response response;
  Clock::time_point last_tick = Clock::now();
  std::exception_ptr exception;

  // An exception must not unwind through libcurl, so it waits here until the request has ended.
  template <class Body>
  bool guard(const Body& body) {
    if (exception) return false;
    try {
      body();
    } catch (...) {
      exception = std::current_exception();
    }
    return !exception;
  }
};

void parse_header(std::string_view line, Response& response) {
  // A status line starts afresh: what came before belonged to a redirect or a proxy.
  if (line.starts_with("HTTP/")) {
    response = {.status = std::stoi(std::string(line.substr(line.find(' ') + 1)))};
    return;
  }
  const size_t colon = line.find(':');
  if (colon == std::string_view::npos) return;
  std::string name(line.substr(0, colon));
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  std::string value(line.substr(colon + 1));
  value.erase(value.find_last_not_of(" \t\r\n") + 1);
  value.erase(0, value.find_first_not_of(" \t"));
  response.headers[name] = value;
}

size_t on_header(char* data, size_t /*one*/, size_t size, void* state) {
  auto& transfer = *static_cast<Transfer*>(state);
  const bool go_on = transfer.guard([&] { parse_header({data, size}, transfer.response); });
  return go_on ? size : CURL_WRITEFUNC_ERROR;
}

size_t on_body(char* data, size_t /*one*/, size_t size, void* state) {
  auto& transfer = *static_cast<Transfer*>(state);
  const bool go_on = transfer.guard([&] {
    if (transfer.response.status / 100 == 2) transfer.receive(transfer.response, {data, size});
  });
  return go_on ? size : CURL_WRITEFUNC_ERROR;
}

int on_progress(void* state, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  auto& transfer = *static_cast<Transfer*>(state);
  if (Clock::now() - transfer.last_tick < kTickInterval) return 0;
  transfer.last_tick = Clock::now();
  return transfer.guard(transfer.tick) ? 0 : 1;
}

template <class Value>
void set(CURL* curl, CURLoption option, Value value) {
  const CURLcode code = curl_easy_setopt(curl, option, value);
  if (code != CURLE_OK) {
    fail(ErrorCode::kIo, "libcurl refuses its option {}: {}", static_cast<int>(option),
         curl_easy_strerror(code));
  }
}

std::string percent_encode(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool plain = std::isalnum(byte) != 0 || kept.find(c) != std::string_view::npos;
    encoded += plain ? std::string(1, c) : format("%{:02X}", byte);
  }
  return encoded;
}

}  // namespace

std::string Response::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string() : found->second;
}

HttpClient::HttpClient(Settings settings)
    : settings_(std::move(settings)), curl_(curl_easy_init(), curl_easy_cleanup) {
  if (!curl_) fail(ErrorCode::kIo, "libcurl failed to start");
}

Response HttpClient::head(const std::string& url, const Tick& tick) {
  CURL* curl = curl_.get();
  set(curl, CURLOPT_NOBODY, 1L);
  set<long>(curl, CURLOPT_TIMEOUT, settings_.lookup_timeout.count());
  return perform(url, [](const Response&, std::string_view) {}, tick);
}

Response HttpClient::get(const std::string& url, int64_t offset, const Receive& receive,
                         const Tick& tick) {
  CURL* curl = curl_.get();
  set(curl, CURLOPT_FOLLOWLOCATION, 1L);
  set(curl, CURLOPT_MAXREDIRS, kMaxRedirects);
  set(curl, CURLOPT_REDIR_PROTOCOLS_STR, url.starts_with("https:") ? "https" : "http,https");
  set<long>(curl, CURLOPT_CONNECTTIMEOUT, settings_.stall_timeout.count());
  set(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  set<long>(curl, CURLOPT_LOW_SPEED_TIME, settings_.stall_timeout.count());
  set(curl, CURLOPT_BUFFERSIZE, 1L << 19);
  if (offset > 0) set(curl, CURLOPT_RANGE, format("{}-", offset).c_str());
  return perform(url, receive, tick);
}

Response HttpClient::perform(const std::string& url, const Receive& receive, const Tick& tick) {
  CURL* curl = curl_.get();
  set(curl, CURLOPT_URL, url.c_str());
  set(curl, CURLOPT_USERAGENT, "ingot");
  // Sizes and ranges must count the file's own bytes.
  set(curl, CURLOPT_ACCEPT_ENCODING, "identity");
  if (!settings_.token.empty()) {
    set(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set(curl, CURLOPT_XOAUTH2_BEARER, settings_.token.c_str());
  }
  if (!settings_.ca_bundle.empty()) set(curl, CURLOPT_CAINFO, settings_.ca_bundle.c_str());
  if (!settings_.ca_folder.empty()) set(curl, CURLOPT_CAPATH, settings_.ca_folder.c_str());

  Transfer transfer{.receive = receive, .tick = tick};
  std::array<char, CURL_ERROR_SIZE> detail{};
  set(curl, CURLOPT_ERRORBUFFER, detail.data());
  set(curl, CURLOPT_HEADERFUNCTION, on_header);
  set(curl, CURLOPT_HEADERDATA, &transfer);
  set(curl, CURLOPT_WRITEFUNCTION, on_body);
  set(curl, CURLOPT_WRITEDATA, &transfer);
  set(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
  set(curl, CURLOPT_XFERINFODATA, &transfer);
  set(curl, CURLOPT_NOPROGRESS, 0L);

  const CURLcode code = curl_easy_perform(curl);
  curl_easy_reset(curl);  // The handle outlives `transfer` and `detail`.
  if (transfer.exception) std::rethrow_exception(transfer.exception);
  if (code != CURLE_OK) {
    transfer.response.network_error = detail[0] != '\0' ? detail.data() : curl_easy_strerror(code);
  }
  return std::move(transfer.response);
}

std::string encode_path(std::string_view path) { return percent_encode(path, "-._~/"); }

std::string encode_segment(std::string_view segment) { return percent_encode(segment, "-._~"); }

}  // namespace ingot::hub
