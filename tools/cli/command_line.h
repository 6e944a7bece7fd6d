#pragma once

#include <functional>
#include <variant>

#include "tools/cli/commands.h"

namespace ingot::cli {

class Launch;

struct Invocation {
  std::function<Report(Launch& launch)> run;
  bool json = false;
};

// What to run; or the exit status, once help or a usage error has been printed.
std::variant<Invocation, int> parse_command_line(int argc, char** argv);

}  // namespace ingot::cli
