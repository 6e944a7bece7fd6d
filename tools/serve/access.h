#pragma once

// Who may use the server. A web page can make its visitor's browser send requests to that machine,
// so listening only on the loopback interface is not enough.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ingot::serve {

// "localhost", an address of 127.0.0.0/8, or ::1 with or without brackets.
bool is_loopback(std::string_view host);

// A request's headers of those names.
struct Credentials {
  std::optional<std::string> host;
  std::optional<std::string> origin;
  std::optional<std::string> sec_fetch_site;
  std::optional<std::string> authorization;
};

struct Access {
  std::string key;                   // Empty if there is none.
  std::vector<std::string> origins;  // Those of other machines whose pages may call.

  // Each throws a RequestError. The first is for every request.
  void check_sender(const Credentials& given) const;
  void check_key(const Credentials& given) const;
};

}  // namespace ingot::serve
