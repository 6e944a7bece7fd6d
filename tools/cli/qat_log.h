#pragma once

#include <fstream>
#include <optional>
#include <string>

#include "qat/run.pb.h"

namespace ingot::cli {

// --log: a line of JSON for each step, which can be read while the run goes on.
class MetricsLog {
 public:
  // Without a path it writes nothing. It starts from the state's history, so that the steps which a
  // killed run took after its checkpoint are not there twice.
  MetricsLog(const std::optional<std::string>& path, const qat::TrainerState& state);

  void add(const qat::Metrics& metrics);

 private:
  std::string path_;
  std::ofstream file_;
};

}  // namespace ingot::cli
