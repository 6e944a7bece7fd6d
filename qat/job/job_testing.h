#pragma once

// What the tests of qat::run() share.

#include <functional>
#include <string>
#include <vector>

#include "core/testing.h"
#include "qat/job/run.h"

namespace ingot::testing {

// Keeps the notes, and asks for a stop once a task has come that far.
struct Recorder final : ptq::JobObserver {
  void note(const std::string& message) override { notes.push_back(message); }
  Meter begin_task(const std::string& label) override {
    return [this, label](int64_t done, int64_t /*total*/, const std::string& /*detail*/) {
      if (on_progress) on_progress(label);
      has_seen_enough = has_seen_enough || (label == stopped_task && done >= enough);
    };
  }
  bool wants_stop() override { return has_seen_enough; }

  std::vector<std::string> notes;
  std::function<void(const std::string& label)> on_progress;
  std::string stopped_task;
  int64_t enough = 2;
  bool has_seen_enough = false;
};

class Jobs : public ::testing::Test {
 protected:
  std::filesystem::path folder_ = scratch_folder();
  qat::Request request_ = {.model = "testdata/tiny_llama",
                           .output = folder_ / "m.ingot",
                           .steps = 5,
                           .context = 16,
                           .eval_tokens = 64};
  Recorder recorder_;
  ptq::Job job_{{.cpu = {.threads = 2}}, &recorder_};
};

}  // namespace ingot::testing
