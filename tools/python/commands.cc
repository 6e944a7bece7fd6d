// Jobs go through the command's own parser, so Python has each of its flags, checks and defaults.

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <sstream>

#include "tools/cli/command_line.h"
#include "tools/cli/launch.h"
#include "tools/cli/main.h"
#include "tools/python/bindings.h"

namespace ingot::python {
namespace {

using Arguments = std::vector<nb::bytes>;

std::vector<const char*> argv_of(const Arguments& arguments) {
  std::vector<const char*> argv = {"ingot"};
  for (const nb::bytes& argument : arguments) {
    require(std::string_view(argument.c_str()).size() == argument.size(),
            "an argument holds a NUL");
    argv.push_back(argument.c_str());
  }
  return argv;
}

std::string run_job(const Arguments& arguments, bool is_quiet) {
  const std::vector<const char*> argv = argv_of(arguments);
  std::ostringstream errors;
  const auto parsed = cli::parse_command_line(static_cast<int>(argv.size()), argv.data(), errors);
  const auto* invocation = std::get_if<cli::Invocation>(&parsed);
  require(invocation != nullptr, "{}", errors.str().substr(0, errors.str().find('\n')));
  Observer observer(is_quiet);
  const cli::Report report = observer.run([&] {
    cli::Launch launch(&observer.of_jobs());
    cli::Report result = invocation->run(launch);
    if (!result.text.empty())
      observer.of_jobs().note(result.text.substr(0, result.text.size() - 1));
    return result;
  });
  observer.rethrow_any_interrupt();
  if (!report.failure.empty()) fail(ErrorCode::kIo, "{}", report.failure);
  return report.json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

int run_main(const Arguments& arguments) {
  const std::vector<const char*> argv = argv_of(arguments);
  const WithoutGil others_may_run;
  return cli::run_command(static_cast<int>(argv.size()), argv.data());
}

}  // namespace

void bind_commands(nb::module_& module) {
  module.def("run_job", run_job);
  module.def("main", run_main);
}

}  // namespace ingot::python
