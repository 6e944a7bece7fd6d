#include "runtime/chat.h"

#include <iostream>

#include "core/stopwatch.h"
#include "tools/cli/commands.h"
#include "tools/cli/generating.h"
#include "tools/cli/interrupt.h"
#include "tools/cli/line_reader.h"
#include "tools/cli/report_text.h"

namespace ingot::cli {
namespace {

// Lines that come from a file leave no prompt to quit at, so two Ctrl-Cs this close end the chat.
constexpr double kSecondsToInsist = 2;

// Whether it is the line's own fault, so that the next one may do.
bool is_about_line(const Error& error) {
  return error.code() == ErrorCode::kInvalidArgument || error.code() == ErrorCode::kContextFull ||
         error.code() == ErrorCode::kUnsupported;
}

// Answers each line, and keeps a record of every answer whatever happens to a later one.
class Dialogue {
 public:
  Dialogue(Generating& setup, const runtime::ChatOptions& options)
      : setup_(setup), chat_(setup.session(), options) {}

  Report run() && {
    // Not before: there is nothing to lose while the model loads.
    const DeferInterrupts keep_the_answers;
    while (const std::optional<std::string> line = lines_.next()) {
      if (!answer(*line)) break;
    }
    if (interrupt_mark()) report_.failure = "interrupted";
    if (report_.failure.empty() && refused_ > 0 && !lines_.is_interactive())
      report_.failure =
          format("{} of the {} lines got no answer", refused_, report_.json["answers"].size());
    report_.json["tokens"] = setup_.session().tokens();
    return std::move(report_);
  }

 private:
  // Returns whether the chat goes on.
  bool answer(const std::string& line) {
    Json& record = report_.json["answers"].emplace_back();
    std::string text;
    const runtime::TextCallback print = setup_.printer();
    const int64_t dropped = chat_.dropped_turns();
    bool goes_on = true;
    try {
      const runtime::Generation result =
          chat_.reply(line, setup_.options(), [&](std::string_view piece) {
            text += piece;
            print(piece);
          });
      record["stop_reason"] = name_of(result.stop_reason);
      print("\n");
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kIo && !text.empty()) print("\n");
      goes_on = error.code() == ErrorCode::kCancelled ? take_interrupt(record)
                                                      : take_error(error, record);
    } catch (const std::bad_alloc&) {
      goes_on = take_error({ErrorCode::kOutOfMemory, "out of memory"}, record);
    }
    record["text"] = text;
    if (chat_.dropped_turns() > dropped)
      std::cerr << "(The context was full, so the oldest turns were dropped.)\n";
    return goes_on;
  }

  bool take_interrupt(Json& record) {
    record["stop_reason"] = "interrupted";
    const bool insists = !lines_.is_interactive() && since_interrupt_ &&
                         since_interrupt_->seconds() < kSecondsToInsist;
    since_interrupt_.emplace();
    if (insists || !dismiss_ctrl_c()) return false;
    std::cerr << "(Stopped.)\n";
    return true;
  }

  bool take_error(const Error& error, Json& record) {
    record.update({{"stop_reason", "error"}, {"error", error.what()}});
    if (!is_about_line(error)) {
      report_.failure = error.what();
      return false;
    }
    ++refused_;
    std::cerr << format("(That line is left out: {}.)\n", printable(error.what()));
    return true;
  }

  Generating& setup_;
  runtime::Chat chat_;
  LineReader lines_;
  Report report_ = {{{"answers", Json::array()}}};
  int64_t refused_ = 0;
  std::optional<Stopwatch> since_interrupt_;
};

}  // namespace

Report run_chat(const CommonFlags& common, const GenerateFlags& generating,
                const ChatFlags& flags) {
  Generating setup(common, generating, kDefaultChatTokens);
  return Dialogue(setup, {generating.system, generating.chat.format.value_or(""),
                          generating.chat.date.value_or(""), flags.when_full == "drop",
                          generating.chat.variables_json()})
      .run();
}

}  // namespace ingot::cli
