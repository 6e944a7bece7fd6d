#pragma once

// The ranks that a launcher has started, or this process alone. Only rank 0 has a voice: the
// others' standard output and error go nowhere, unless they fail.

#include <iostream>
#include <memory>
#include <optional>
#include <string>

#include "tools/cli/commands.h"
#include "tools/cli/terminal.h"

namespace ingot::cli {

class Launch {
 public:
  // Its job reports to the terminal, or else to this observer, which outlives it.
  explicit Launch(ptq::JobObserver* observer = nullptr) : observer_(observer) {}

  // Until then, it is one of this process alone.
  void join_if_launched();

  bool is_first() const { return all_->rank() == 0; }

  // The job of the verb, for all the ranks or for this one alone. Unless --threads is given, ranks
  // divide their host's cores. The job lasts until finish().
  ptq::Job& begin_job(const CommonFlags& common, bool in_all_ranks);
  // Every rank calls it. Adds each one's peak memory to the JSON, or else prints it. Nothing, for
  // one process.
  void report_memory(Report& report, bool as_json);

  // Each returns the exit status, unless it ends all the ranks with it.
  int finish(int status);
  int fail(const std::string& message);

 private:
  bool is_launched() const { return all_->size() > 1; }
  void share_cores(ptq::Machine& machine);

  std::shared_ptr<Communicator> all_ = alone();
  std::shared_ptr<Communicator> host_ = alone();
  Terminal terminal_;
  ptq::JobObserver* observer_;
  std::optional<ptq::Job> job_;
  std::streambuf* errors_ = std::cerr.rdbuf();
};

}  // namespace ingot::cli
