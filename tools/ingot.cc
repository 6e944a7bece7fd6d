// The ingot command.

#include <cstdlib>
#include <exception>
#include <filesystem>
#include <iostream>
#include <new>

#include "tools/cli/command_line.h"
#include "tools/cli/interrupt.h"
#include "tools/cli/outputs.h"

namespace ingot::cli {
namespace {

int run(int argc, char** argv) {
  // `bazel run` starts the program in a folder of its own.
  if (const char* caller = std::getenv("BUILD_WORKING_DIRECTORY")) {
    std::filesystem::current_path(caller);
  }
  const auto parsed = parse_command_line(argc, argv);
  if (const int* status = std::get_if<int>(&parsed)) return *status;
  const auto& invocation = std::get<Invocation>(parsed);
  catch_interrupts();
  const Report report = invocation.run();
  // A file's name need not be UTF-8.
  std::cout << (invocation.json
                    ? report.json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n"
                    : printable(report.text));
  if (!std::cout.flush()) fail(ErrorCode::kIo, "cannot write to standard output");
  return 0;
}

}  // namespace
}  // namespace ingot::cli

int main(int argc, char** argv) {
  using namespace ingot::cli;
  try {
    return run(argc, argv);
  } catch (const std::bad_alloc&) {
    std::cerr << "ingot: out of memory\n";
  } catch (const std::exception& error) {
    std::cerr << "ingot: " << printable(error.what()) << '\n';
  }
  return kExitFailure;
}
