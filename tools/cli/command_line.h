#pragma once

#include <functional>
#include <ostream>
#include <variant>

#include "tools/cli/commands.h"

namespace ingot::cli {

class Launch;

struct Invocation {
  std::function<Report(Launch& launch)> run;
  bool json = false;
};

// What to run; or the exit status, once help has been printed, or a usage error to `errors`.
std::variant<Invocation, int> parse_command_line(int argc, const char* const* argv,
                                                 std::ostream& errors);

}  // namespace ingot::cli
