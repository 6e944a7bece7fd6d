#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "core/io/text_file.h"
#include "qat/job/open_model.h"
#include "runtime/text/chat_renderer.h"
#include "tools/cli/commands.h"
#include "tools/cli/interrupt.h"
#include "tools/cli/report_text.h"
#include "tools/serve/server.h"

namespace ingot::cli {
namespace {

// No flag takes the key itself, since any user of the machine can read a command line.
std::string key_of(const ServeFlags& flags) {
  const char* variable = std::getenv("INGOT_API_KEY");
  if (!flags.key_file && variable == nullptr) return {};
  std::string key(
      runtime::trimmed(flags.key_file ? read_settings_file(*flags.key_file) : variable));
  require(!key.empty() &&
              std::ranges::all_of(key, [](char letter) { return letter > ' ' && letter <= '~'; }),
          "{} must hold one key, of printable ASCII without spaces",
          flags.key_file.value_or("INGOT_API_KEY"));
  return key;
}

// Clients see it, so it has none of the folders above.
std::string name_of_model(const std::string& given) {
  std::error_code ignored;  // Then it is a hub id.
  if (!std::filesystem::exists(given, ignored)) return given;
  const std::filesystem::path path =
      (std::filesystem::absolute(given) / "x").lexically_normal().parent_path();
  return std::filesystem::is_directory(path, ignored) ? path.filename() : path.stem();
}

serve::ServiceOptions service_options(const CommonFlags& common, const ServeFlags& flags,
                                      const runtime::Model& model) {
  require(!model.spec().encoder || (flags.context == 0 && !flags.places && !flags.chat.format &&
                                    !flags.chat.date && flags.chat.variables.empty()),
          "an encoder takes no --context, --places or flag of a chat template");
  serve::ServiceOptions options = {.name = flags.name.value_or(name_of_model(common.model)),
                                   .backend = common.job->make_backend(),
                                   .context = flags.context,
                                   .chat = flags.chat};
  options.places = flags.places.value_or(options.places);
  options.most_waiting = flags.queue.value_or(options.most_waiting);
  for (const std::string& setting : flags.adapters) {
    const size_t equals = setting.find('=');
    require(equals != 0 && equals != std::string::npos, "--adapter takes NAME=PATH, not '{}'",
            setting);
    const std::string name = setting.substr(0, equals);
    require(
        options.adapted.emplace(name, qat::with_adapter(model, setting.substr(equals + 1))).second,
        "two adapters are named '{}'", name);
  }
  return options;
}

}  // namespace

Report run_serve(const CommonFlags& common, const ServeFlags& flags) {
  serve::HttpOptions http = {.access = {key_of(flags), flags.origins}};
  http.host = flags.host.value_or(http.host);
  http.port = flags.port.value_or(http.port);
  http.check();
  const runtime::Model model = qat::open_model(common.model, *common.job);
  const serve::ServiceOptions options = service_options(common, flags, model);
  const DeferInterrupts close_the_connections;
  const serve::Server server(model, options, http);
  const std::string url = format(
      "http://{}:{}/v1",
      http.host.find(':') == std::string::npos ? http.host : "[" + http.host + "]", server.port());
  if (const serve::Service* service = server.service()) {
    const runtime::Scheduler& scheduler = service->thread().scheduler();
    common.job->note(format("{} places of {} tokens take up to {}, beside the model's {}.",
                            options.places, scheduler.context(), size_text(scheduler.most_bytes()),
                            size_text(model.data().byte_size())));
  }
  common.job->note(format("Serving {} at {}", options.name, url));
  // A signal's handler can only leave a mark.
  while (!interrupt_mark()) std::this_thread::sleep_for(std::chrono::milliseconds(100));
  return {{{"url", url}}};
}

}  // namespace ingot::cli
