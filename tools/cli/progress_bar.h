#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "core/progress.h"
#include "tools/cli/stopwatch.h"

namespace indicators {
class ProgressBar;
}

namespace ingot::cli {

// Shows a job's progress and the time left on standard error: as a bar on a terminal, and as an
// occasional line elsewhere. A job that ends within a second shows nothing.
class ProgressBar {
 public:
  explicit ProgressBar(std::string label);
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  // Also the point at which an interrupt ends the job. A `total` of 0 stands for an unknown one.
  void update(int64_t done, int64_t total, const std::string& note = "");
  // The same, for a job that must not be interrupted.
  void show(int64_t done, int64_t total, const std::string& note = "");
  Progress callback() {
    return [this](int64_t done, int64_t total) { update(done, total); };
  }

 private:
  std::string label_;
  Stopwatch watch_;
  double shown_at_ = 0;
  int64_t done_at_start_ = -1;  // Not 0 in a job that is resumed.
  double started_at_ = 0;
  std::unique_ptr<indicators::ProgressBar> bar_;
};

}  // namespace ingot::cli
