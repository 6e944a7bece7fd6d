#pragma once

#include <fstream>
#include <optional>
#include <string>

#include "ptq/job/job.h"
#include "qat/run.pb.h"

namespace ingot::qat {

// --log: a line of JSON for each step, which can be read while the run goes on.
class MetricsLog {
 public:
  // Without a path it writes nothing.
  MetricsLog(std::optional<std::string> path, const ptq::Job& job)
      : path_(std::move(path)), job_(job) {}

  // Writes what is new in the state's history. The first call replaces the file, so that the steps
  // which a killed run took after its checkpoint are not there twice. A failure ends only the log,
  // with a note.
  void catch_up(const TrainerState& state);

 private:
  void write(const std::string& path, const std::string& lines);

  std::optional<std::string> path_;
  const ptq::Job& job_;
  std::ofstream file_;
  size_t bytes_ = 0;
  int written_ = 0;  // Of the history's entries.
};

}  // namespace ingot::qat
