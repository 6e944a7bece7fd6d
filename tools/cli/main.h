#pragma once

namespace ingot::cli {

// The whole of the ingot command, which takes over the process's signals. Returns the exit status.
int run_command(int argc, const char* const* argv);

}  // namespace ingot::cli
