#include "qat/job/metrics_log.h"

#include <filesystem>

#include "core/io/json.h"
#include "core/io/system_error.h"
#include "ptq/job/outputs.h"

namespace ingot::qat {
namespace {

std::string line_of(const Metrics& metrics) {
  Json line = {
      {"step", metrics.step()}, {"tokens", metrics.tokens()}, {"seconds", metrics.seconds()}};
  if (metrics.has_loss()) {
    line.update({{"loss", metrics.loss()},
                 {"learning_rate", metrics.learning_rate()},
                 {"gradient_norm", metrics.gradient_norm()}});
  }
  if (metrics.has_validation_loss()) line["validation_loss"] = metrics.validation_loss();
  return line.dump() + "\n";
}

}  // namespace

void MetricsLog::catch_up(const TrainerState& state) {
  std::string lines;
  for (; written_ < state.history_size(); ++written_) lines += line_of(state.history(written_));
  if (!path_ || lines.empty()) return;
  try {
    write(*path_, lines);
  } catch (const Error& error) {
    job_.note(format("The log ends here, and the run goes on: {}.", error.what()));
    path_.reset();
  }
}

void MetricsLog::write(const std::string& path, const std::string& lines) {
  if (!file_.is_open()) {
    ptq::save_text(job_, lines, path);
    file_.rdbuf()->pubsetbuf(nullptr, 0);  // So that nothing is left to write after a failure.
    file_.open(path, std::ios::app);
    if (!file_) fail_system("write", path);
  } else if (!(file_ << lines)) {
    const int cause = errno;
    std::error_code ignored;  // Half a line would trip its readers, but it is only a log.
    std::filesystem::resize_file(path, bytes_, ignored);
    fail_system("write", path, cause);
  }
  bytes_ += lines.size();
}

}  // namespace ingot::qat
