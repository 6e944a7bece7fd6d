#include "runtime/chat.h"

#include <unistd.h>

#include <iostream>

#include "tools/cli/commands.h"
#include "tools/cli/inputs.h"
#include "tools/cli/machine.h"
#include "tools/cli/writer.h"

namespace ingot::cli {
namespace {

// Skips blank lines. False at the end of the input.
bool read_message(std::string& line) {
  do {
    if (isatty(STDIN_FILENO) != 0) std::cerr << "> ";
    if (!std::getline(std::cin, line)) return false;
    if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
    if (line.ends_with('\r')) line.pop_back();
  } while (line.find_first_not_of(" \t") == std::string::npos);
  return true;
}

}  // namespace

Report run_chat(const CommonFlags& common, const GenerateFlags& generating,
                const ChatFlags& flags) {
  Writer writer(common, generating);
  runtime::Chat chat(
      writer.session(),
      {generating.system, generating.chat.format.value_or(""), generating.chat.date.value_or(""),
       flags.when_full == "drop", generating.chat.variables_json()});
  Report report = {{{"answers", Json::array()}}};
  for (std::string line; read_message(line);) {
    const int64_t dropped = chat.dropped_turns();
    const runtime::Generation result = chat.reply(line, writer.options(), writer.printer());
    writer.printer()("\n");
    if (chat.dropped_turns() > dropped)
      std::cerr << "(The context was full, so the oldest turns were dropped.)\n";
    report.json["answers"].push_back(
        {{"text", result.text}, {"stop_reason", name_of(result.stop_reason)}});
  }
  report.json["tokens"] = writer.session().tokens();
  return report;
}

}  // namespace ingot::cli
