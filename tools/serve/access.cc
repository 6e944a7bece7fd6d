#include "tools/serve/access.h"

#include <arpa/inet.h>
#include <openssl/crypto.h>

#include <algorithm>
#include <array>

#include "core/names.h"
#include "tools/serve/request_error.h"

namespace ingot::serve {
namespace {

// Of "HOST" or "HOST:PORT".
bool names_this_machine(std::string_view authority) {
  const size_t end = authority.find_last_not_of("0123456789");
  const bool has_port = end != std::string_view::npos && authority[end] == ':';
  return is_loopback(has_port ? authority.substr(0, end) : authority);
}

bool is_local_origin(std::string_view origin) {
  return std::ranges::any_of(
      std::array<std::string_view, 2>{"http://", "https://"}, [&](auto scheme) {
        return origin.starts_with(scheme) && names_this_machine(origin.substr(scheme.size()));
      });
}

}  // namespace

bool is_loopback(std::string_view host) {
  const std::string name = lower_case(host);
  if (name == "localhost" || name == "::1" || name == "[::1]") return true;
  in_addr address = {};
  return inet_pton(AF_INET, name.c_str(), &address) == 1 && ntohl(address.s_addr) >> 24 == 127;
}

void Access::check_sender(const Credentials& given) const {
  // A page can have its own name resolve to this machine, but cannot know a key.
  if (key.empty() && given.host && !names_this_machine(*given.host))
    throw RequestError(403, "without a key, the server answers only as localhost");
  const bool is_foreign = given.origin ? !is_local_origin(*given.origin) &&
                                             std::ranges::count(origins, *given.origin) == 0
                                       : given.sec_fetch_site == "cross-site";
  if (is_foreign) throw RequestError(403, "this page may not call the server; see --allow-origin");
}

void Access::check_key(const Credentials& given) const {
  if (key.empty()) return;
  constexpr std::string_view kScheme = "bearer ";
  const std::string sent = given.authorization.value_or("");
  if (sent.size() != kScheme.size() + key.size() ||
      lower_case(sent.substr(0, kScheme.size())) != kScheme ||
      CRYPTO_memcmp(sent.data() + kScheme.size(), key.data(), key.size()) != 0)
    throw RequestError(401, "the key is missing or wrong; send it as 'Authorization: Bearer KEY'");
}

}  // namespace ingot::serve
