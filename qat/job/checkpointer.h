// The checkpoints of one run of `qat`: who owns their folder, where they go, and when.

#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/io/descriptor.h"
#include "core/stopwatch.h"
#include "ptq/job/job.h"
#include "qat/job/request.h"

namespace ingot::qat {

// Makes this run the only one with --checkpoint's folder, for as long as the result lives. It fails
// at once if another run has it.
std::vector<Descriptor> own_checkpoint_folder(const std::filesystem::path& folder);

// Every rank makes the same calls.
class Checkpointer {
 public:
  // The steps done, or nothing while blocks are distilled.
  using Position = std::optional<int64_t>;
  using Writer = std::function<void(const std::string& folder, const Progress& progress)>;

  // The first three outlive it. `resumed_step` is that of any checkpoint that the run goes on from.
  Checkpointer(const Request& request, const ptq::Job& job, Communicator& ranks,
               int64_t resumed_step, bool raises_rates);

  // For each stage of the run, before any of the rest.
  void follow(std::function<Position()> position, Writer write);

  bool is_wanted() const { return request_.checkpoint.has_value(); }
  // Whether one is due in the course of the run. Each yes starts the wait anew.
  bool take_turn();
  // Each returns why it could not be written, or nothing. Only a finished run replaces the
  // checkpoint of an earlier one, or one that it resumes at higher rates and so may ruin. Until
  // then its own go to a folder inside that one's.
  std::string save_unfinished() { return save_in(folder_); }
  std::string save_finished();
  // As save_unfinished(), with a note for the first that fails.
  void save_in_passing();
  // Saves a run that was stopped at a `place` such as "step 3", and fails with how to go on.
  [[noreturn]] void fail_interrupted(const std::string& place);

  // For the message of a run that has diverged: where a sound checkpoint is, if there is one.
  std::string way_back() const;
  const std::string& folder() const { return folder_; }
  double save_seconds() const { return save_seconds_; }

 private:
  // The flags that go on from folder().
  std::string how_to_resume() const;
  std::string save_in(const std::string& folder);

  const Request& request_;
  const ptq::Job& job_;
  Communicator& ranks_;
  std::function<Position()> position_;
  Writer write_;
  std::string folder_;
  std::optional<int64_t> resumed_step_;
  std::optional<int64_t> saved_step_;  // Of the newest one, in either folder.
  Stopwatch since_turn_;
  double save_seconds_ = 0;
  bool has_warned_ = false;
};

}  // namespace ingot::qat
