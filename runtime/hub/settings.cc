#include "runtime/hub/settings.h"

#include <strings.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <initializer_list>
#include <system_error>

#include "core/error.h"
#include "core/io/file.h"

namespace ingot::hub {
namespace {

namespace fs = std::filesystem;
using Names = std::initializer_list<const char*>;

constexpr std::chrono::seconds kDefaultTimeout{10};
// People write a huge number to mean "never", which would overflow libcurl's counters.
constexpr double kMaxTimeoutSeconds = 3600;

// The first of these variables that is set and not empty.
std::string variable(Names names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return {};
}

bool switched_on(Names names) {
  const std::string value = variable(names);
  return std::ranges::any_of(std::array{"1", "on", "yes", "true"}, [&](const char* word) {
    return strcasecmp(value.c_str(), word) == 0;
  });
}

// The variable as a path, with a leading "~" expanded; else `name` in `parent`, if that is known.
fs::path path_variable(Names names, const fs::path& parent, const char* name) {
  const std::string value = variable(names);
  if (value.empty()) return parent.empty() ? parent : parent / name;
  return value == "~" || value.starts_with("~/") ? variable({"HOME"}) + value.substr(1) : value;
}

std::chrono::seconds timeout(const char* name) {
  const std::string value = variable({name});
  if (value.empty()) return kDefaultTimeout;
  char* end = nullptr;
  const double seconds = std::strtod(value.c_str(), &end);
  require(*end == '\0' && seconds > 0, "{} is '{}', but must be a positive number of seconds", name,
          value);
  return std::chrono::seconds(static_cast<int>(std::ceil(std::min(seconds, kMaxTimeoutSeconds))));
}

std::string read_endpoint() {
  std::string endpoint = variable({"HF_ENDPOINT"});
  if (endpoint.empty()) return kDefaultEndpoint;
  require(endpoint.starts_with("https://") || endpoint.starts_with("http://"),
          "HF_ENDPOINT is '{}', but must start with https:// or http://", endpoint);
  endpoint.erase(endpoint.find_last_not_of('/') + 1);
  return endpoint;
}

std::string read_token(const fs::path& home) {
  if (switched_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return {};
  std::string token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  const fs::path file = path_variable({"HF_TOKEN_PATH"}, home, "token");
  std::error_code ignored;
  if (token.empty() && fs::exists(file, ignored)) token = read_file(file);
  constexpr const char* kSpace = " \t\r\n";
  token.erase(token.find_last_not_of(kSpace) + 1);
  token.erase(0, token.find_first_not_of(kSpace));
  require(token.find_first_of(kSpace) == std::string::npos,
          "the Hugging Face token, from HF_TOKEN or {}, holds white space", file.string());
  return token;
}

// libcurl reads none of these variables itself, and its own bundle lacks a company's certificates.
std::string find_ca_bundle() {
  const std::string named = variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"});
  constexpr const char* kSystemBundle = "/etc/ssl/certs/ca-certificates.crt";
  std::error_code ignored;
  return named.empty() && fs::exists(kSystemBundle, ignored) ? kSystemBundle : named;
}

}  // namespace

Settings read_settings() {
  const fs::path user_cache = path_variable({"XDG_CACHE_HOME"}, variable({"HOME"}), ".cache");
  const fs::path home = path_variable({"HF_HOME"}, user_cache, "huggingface");
  const fs::path cache = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home, "hub");
  require(!cache.empty(), "there is no folder to keep downloads in: set HF_HOME or HOME");
  return {.endpoint = read_endpoint(),
          .cache = fs::absolute(cache),
          .token = read_token(home),
          .offline = switched_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}),
          .lookup_timeout = timeout("HF_HUB_ETAG_TIMEOUT"),
          .stall_timeout = timeout("HF_HUB_DOWNLOAD_TIMEOUT"),
          .ca_bundle = find_ca_bundle(),
          .ca_folder = variable({"SSL_CERT_DIR"})};
}

}  // namespace ingot::hub
