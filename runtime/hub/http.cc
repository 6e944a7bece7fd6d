#include "runtime/hub/http.h"

#include <curl/curl.h>

#include <array>
#include <chrono>
#include <exception>
#include <filesystem>
#include <utility>

#include "core/error.h"
#include "core/names.h"

namespace ingot::hub {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kTickInterval = std::chrono::milliseconds(500);
constexpr long kMaxRedirects = 10;

// One request's state, shared with libcurl's callbacks.
struct Transfer {
  CURL* curl;
  const HttpClient::Receive& receive;
  const HttpClient::Tick& tick;
  Response head;  // From the body's first bytes on.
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

// Of the newest reply, and not of a redirect or a proxy before it.
Response head_of(CURL* curl) {
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  Response response = {.status = static_cast<int>(status)};
  for (curl_header* header = nullptr;
       (header = curl_easy_nextheader(curl, CURLH_HEADER, -1, header)) != nullptr;)
    response.headers[lower_case(header->name)] = header->value;
  const char* target = nullptr;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &target);
  if (target != nullptr) response.redirect_url = target;
  return response;
}

size_t on_body(char* data, size_t /*one*/, size_t size, void* state) {
  auto& transfer = *static_cast<Transfer*>(state);
  const bool go_on = transfer.guard([&] {
    if (transfer.head.status == 0) transfer.head = head_of(transfer.curl);
    if (transfer.head.status / 100 == 2) transfer.receive(transfer.head, {data, size});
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

// Takes over a string that libcurl has allocated, or null.
std::string adopted(char* text) {
  const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
  return owner ? owner.get() : "";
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

  Transfer transfer{.curl = curl, .receive = receive, .tick = tick};
  std::array<char, CURL_ERROR_SIZE> detail{};
  set(curl, CURLOPT_ERRORBUFFER, detail.data());
  set(curl, CURLOPT_WRITEFUNCTION, on_body);
  set(curl, CURLOPT_WRITEDATA, &transfer);
  set(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
  set(curl, CURLOPT_XFERINFODATA, &transfer);
  set(curl, CURLOPT_NOPROGRESS, 0L);

  const CURLcode code = curl_easy_perform(curl);
  Response response = head_of(curl);
  curl_easy_reset(curl);  // The handle outlives `transfer` and `detail`.
  if (transfer.exception) std::rethrow_exception(transfer.exception);
  if (code != CURLE_OK)
    response.network_error = detail[0] != '\0' ? detail.data() : curl_easy_strerror(code);
  return response;
}

std::string encode_segment(const std::string& segment) {
  return adopted(curl_easy_escape(nullptr, segment.c_str(), 0));
}

std::string encode_path(const std::string& path) {
  std::filesystem::path encoded;
  for (const std::filesystem::path& segment : std::filesystem::path(path))
    encoded /= encode_segment(segment);
  return encoded;
}

std::string origin_of(const std::string& url) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return "";
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_DEFAULT_PORT);
    return adopted(text);
  };
  return format("{}://{}:{}", part(CURLUPART_SCHEME), part(CURLUPART_HOST), part(CURLUPART_PORT));
}

}  // namespace ingot::hub
