#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/queries/scheduler.h"

namespace ingot::runtime {

// A Scheduler that steps on a thread of its own, which exists only while there are queries. Any
// number of threads may use it.
class SchedulerThread {
  struct State;
  struct Inbox;

 public:
  // The queries of one call of submit(). Destroying it cancels those that have not ended.
  class Ticket {
   public:
    Ticket(Ticket&&) = default;
    Ticket& operator=(Ticket&&) = delete;
    ~Ticket();

    // All that has come, or none after that long. An update's id is its query's index.
    std::vector<Scheduler::Update> wait(std::chrono::milliseconds longest);
    void cancel();

   private:
    friend SchedulerThread;
    Ticket(std::shared_ptr<State> state, std::shared_ptr<Inbox> inbox)
        : state_(std::move(state)), inbox_(std::move(inbox)) {}

    std::shared_ptr<State> state_;
    std::shared_ptr<Inbox> inbox_;
  };

  // Of the queries that have been answered.
  struct Totals {
    int64_t answers = 0;
    int64_t prompt_tokens = 0;
    int64_t reused_tokens = 0;
    int64_t new_tokens = 0;
  };

  // Up to `most_waiting` queries may wait for a place.
  SchedulerThread(const Model& model, const SchedulerOptions& options, int64_t most_waiting);
  // Cancels all queries, and waits for the thread.
  ~SchedulerThread();
  SchedulerThread(const SchedulerThread&) = delete;
  SchedulerThread& operator=(const SchedulerThread&) = delete;

  const Scheduler& scheduler() const;
  Totals totals() const;
  // The most queries that can run and wait together.
  int64_t capacity() const;

  // None if there is no room for them all.
  std::optional<Ticket> submit(std::vector<PreparedQuery> queries);

 private:
  std::shared_ptr<State> state_;
};

}  // namespace ingot::runtime
