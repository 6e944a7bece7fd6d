#include "tools/cli/qat_log.h"

#include <cerrno>
#include <cstring>

#include "core/error.h"
#include "core/io/json.h"

namespace ingot::cli {

MetricsLog::MetricsLog(const std::optional<std::string>& path, const qat::TrainerState& state)
    : path_(path.value_or("")) {
  if (path) file_.open(*path);
  for (const qat::Metrics& metrics : state.history()) add(metrics);
}

void MetricsLog::add(const qat::Metrics& metrics) {
  if (path_.empty()) return;
  Json line = {
      {"step", metrics.step()}, {"tokens", metrics.tokens()}, {"seconds", metrics.seconds()}};
  if (metrics.has_loss()) {
    line.update({{"loss", metrics.loss()},
                 {"learning_rate", metrics.learning_rate()},
                 {"gradient_norm", metrics.gradient_norm()}});
  }
  if (metrics.has_validation_loss()) line["validation_loss"] = metrics.validation_loss();
  file_ << line.dump() << '\n' << std::flush;
  if (!file_) fail(ErrorCode::kIo, "cannot write {}: {}", path_, std::strerror(errno));
}

}  // namespace ingot::cli
