#pragma once

#include <functional>
#include <variant>

#include "tools/cli/commands.h"

namespace ingot::cli {

inline constexpr int kExitFailure = 1;
inline constexpr int kExitUsage = 2;

struct Invocation {
  std::function<Report()> run;
  bool json = false;
};

// What to run; or the exit status, once help or a usage error has been printed.
std::variant<Invocation, int> parse_command_line(int argc, char** argv);

}  // namespace ingot::cli
