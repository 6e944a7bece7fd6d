#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ptq/job/request.h"
#include "runtime/queries/scheduler_thread.h"
#include "tools/serve/requests.h"

namespace ingot::serve {

inline constexpr int64_t kDefaultContext = 8192;

struct ServiceOptions {
  std::string name;
  std::map<std::string, runtime::Model> adapted;  // The model with each adapter, by its name.
  std::shared_ptr<Backend> backend;
  int64_t places = 8;
  int64_t most_waiting = 64;
  int64_t context = 0;  // Of each place. 0 takes the model's limit, up to kDefaultContext.
  ptq::TemplateChoice chat;
};

// A language model and its adapters, which answer requests in one batch. Thread-safe.
class Service {
 public:
  struct Submission {
    std::string name;
    runtime::Model model;
    std::vector<std::vector<int32_t>>
        prompts;  // Of each choice: all of one prompt's come together.
    runtime::SchedulerThread::Ticket ticket;
  };

  Service(runtime::Model model, ServiceOptions options);

  // The model's first.
  std::vector<std::string> names() const;
  const runtime::SchedulerThread& thread() const { return thread_; }

  // Without adapters any name stands for the model, since clients must send one.
  Submission submit(const CompletionRequest& request);

 private:
  runtime::Model model_;
  ServiceOptions options_;
  std::shared_ptr<const runtime::Guide> guide_;
  runtime::SchedulerThread thread_;
};

}  // namespace ingot::serve
