#pragma once

#include <functional>
#include <map>
#include <string>

#include "runtime/hub/loopback_server.h"

namespace ingot::testing {

// A hub with one model, which answers as the real one does: files of weights redirect to a store
// on another port. Change the fields only between downloads.
struct MockHub {
  static constexpr const char* kId = "acme/tiny";

  std::string commit = std::string(40, 'a');
  std::string branch = "main";               // It leads to `commit`. As a URL spells it.
  std::map<std::string, std::string> files;  // By name, as a URL spells it.
  // Sees, and may spoil, each reply of the hub and of the store.
  std::function<void(const HttpRequest&, HttpReply&)> tamper = [](const auto&, auto&) {};

  LoopbackServer store{[this](const HttpRequest& request) { return answer(request); }};
  LoopbackServer hub{[this](const HttpRequest& request) { return answer(request); }};

  std::string etag(const std::string& file) const;

 private:
  HttpReply answer(const HttpRequest& request) const;
  HttpReply route(const HttpRequest& request) const;
};

}  // namespace ingot::testing
