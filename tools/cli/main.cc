#include "tools/cli/main.h"

#include <cstdlib>
#include <exception>
#include <filesystem>
#include <iostream>
#include <new>

#include "core/io/watched_files.h"
#include "tools/cli/command_line.h"
#include "tools/cli/interrupt.h"
#include "tools/cli/launch.h"
#include "tools/cli/report_text.h"

namespace ingot::cli {
namespace {

// An input that has changed explains whatever went wrong after it.
std::string cause_of(const std::exception& error) {
  try {
    check_watched_files();
  } catch (const Error& change) {
    if (std::string_view(error.what()).find(change.what()) == std::string_view::npos)
      return change.what();
  }
  return error.what();
}

int run(int argc, const char* const* argv, Launch& launch) {
  // `bazel run` starts the program in a folder of its own.
  if (const char* caller = std::getenv("BUILD_WORKING_DIRECTORY")) {
    std::filesystem::current_path(caller);
  }
  launch.join_if_launched();
  const auto parsed = parse_command_line(argc, argv, std::cerr);
  if (const int* status = std::get_if<int>(&parsed)) return *status;
  const auto& invocation = std::get<Invocation>(parsed);
  catch_interrupts();
  Report report = invocation.run(launch);
  if (!invocation.json) std::cout << printable(report.text) << std::flush;
  launch.report_memory(report, invocation.json);
  // A file's name need not be UTF-8.
  if (invocation.json)
    std::cout << report.json.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n';
  if (!std::cout.flush()) fail(ErrorCode::kIo, "cannot write to standard output");
  if (!report.failure.empty()) fail(ErrorCode::kIo, "{}", report.failure);
  return 0;
}

}  // namespace

int run_command(int argc, const char* const* argv) {
  guard_files();
  Launch launch;
  try {
    return launch.finish(run(argc, argv, launch));
  } catch (const std::bad_alloc&) {
    return launch.fail("out of memory");
  } catch (const std::exception& error) {
    return launch.fail(cause_of(error));
  }
}

}  // namespace ingot::cli
