// Serves a folder's files on a free loopback port, and prints its URL. For prefix_test.sh.

#include <unistd.h>

#include <iostream>

#include "core/io/file.h"
#include "runtime/hub/loopback_server.h"

int main(int argc, char** argv) {
  using namespace ingot::testing;
  if (argc != 2) return 2;
  const LoopbackServer server([=](const HttpRequest& request) -> HttpReply {
    const std::string path = argv[1] + request.path;
    if (!std::filesystem::exists(path)) return {.status = 404};
    return {.body = ingot::read_file(path)};
  });
  std::cout << server.url() << '\n' << std::flush;
  pause();
}
