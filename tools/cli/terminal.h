#pragma once

#include <iostream>
#include <memory>
#include <string>

#include "ptq/job/job.h"

namespace ingot::cli {

// Shows a job's notes on standard error, and its progress with the time left: as a bar on a
// terminal, and as an occasional line elsewhere. A task that ends within a second shows nothing. An
// interrupt stops the job.
class Terminal : public ptq::JobObserver {
 public:
  // Another stream gets lines, and no bar. It outlives this.
  explicit Terminal(std::ostream& stream = std::cerr) : stream_(stream) {}

  void note(const std::string& message) override;
  Meter begin_task(const std::string& label) override;
  bool wants_stop() override;
  std::shared_ptr<void> defer_exit() override;

 private:
  std::ostream& stream_;
  bool is_line_open_ = false;  // A bar stands on the last line, and has not ended it.
};

}  // namespace ingot::cli
