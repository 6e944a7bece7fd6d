#pragma once

// The two HTTP requests that a download needs. Only http.cc knows libcurl.

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "runtime/hub/settings.h"

namespace ingot::hub {

struct Response {
  int status = 0;                              // 0 if nothing answered.
  std::map<std::string, std::string> headers;  // Names in lower case.
  std::string network_error;                   // Empty if the reply arrived whole.
  std::string redirect_url;                    // The whole URL of a redirect that was not followed.

  // Empty if the header is absent.
  std::string header(const std::string& name) const;
};

// Keeps its connections open between requests. An exception from a callback ends the request and
// reaches the caller.
class HttpClient {
 public:
  // Called at least once a second during a request that takes that long.
  using Tick = std::function<void()>;
  using Receive = std::function<void(const Response& head, std::string_view bytes)>;

  explicit HttpClient(Settings settings);

  // Follows no redirect, since the hub's metadata is on the redirect itself.
  Response head(const std::string& url, const Tick& tick);

  // Asks for the bytes from `offset` on, and passes on the body of a successful reply. Follows
  // redirects, but shows the token only to the first URL's host and port.
  Response get(const std::string& url, int64_t offset, const Receive& receive, const Tick& tick);

 private:
  Response perform(const std::string& url, const Receive& receive, const Tick& tick);

  Settings settings_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

// Percent-encodes a path, keeping its slashes.
std::string encode_path(const std::string& path);
// Percent-encodes one segment of a path, slashes included.
std::string encode_segment(const std::string& segment);
// A URL's scheme, host and port. Empty if it is no URL.
std::string origin_of(const std::string& url);

}  // namespace ingot::hub
