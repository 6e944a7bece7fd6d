// The checkpoints of one run of `qat`: who owns their folder, where they go, and when.

#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/io/descriptor.h"
#include "core/stopwatch.h"
#include "ptq/job/job.h"
#include "qat/checkpoint.h"
#include "qat/job/request.h"
#include "qat/trainer.h"

namespace ingot::qat {

// Makes this run the only one with --checkpoint's folder, for as long as the result lives. It fails
// at once if another run has it.
std::vector<Descriptor> own_checkpoint_folder(const std::filesystem::path& folder);

// Every rank makes the same calls.
class Checkpointer {
 public:
  // All of them outlive it.
  Checkpointer(const Request& request, const ptq::Job& job, Checkpoint& current, Trainer& trainer,
               Communicator& ranks, bool raises_rates);

  bool is_wanted() const { return request_.checkpoint.has_value(); }
  // Whether one is due in the course of the run. Each yes starts the wait anew.
  bool take_turn();
  // Each returns why it could not be written, or nothing. Only a finished run replaces the
  // checkpoint of an earlier one, or one that it resumes at higher rates and so may ruin. Until
  // then its own go to a folder inside that one's.
  std::string save_unfinished() { return save_in(folder_); }
  std::string save_finished();

  // For the message of a run that has diverged: where a sound checkpoint is, if there is one.
  std::string way_back() const;
  const std::string& folder() const { return folder_; }
  // The flags that go on from it.
  std::string how_to_resume() const;
  double save_seconds() const { return save_seconds_; }

 private:
  std::string save_in(const std::string& folder);

  const Request& request_;
  const ptq::Job& job_;
  Checkpoint& current_;
  Trainer& trainer_;
  Communicator& ranks_;
  std::string folder_;
  std::optional<int64_t> resumed_step_;
  std::optional<int64_t> saved_step_;  // Of the newest one, in either folder.
  Stopwatch since_turn_;
  double save_seconds_ = 0;
};

}  // namespace ingot::qat
