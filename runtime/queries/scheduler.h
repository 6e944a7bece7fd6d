#pragma once

#include <cstdint>
#include <exception>
#include <list>
#include <mutex>
#include <optional>
#include <vector>

#include "runtime/generator.h"
#include "runtime/queries/query.h"
#include "runtime/session.h"

namespace ingot::runtime {

struct SchedulerOptions {
  // Of each place. Without a back end it makes one for all. The order of sums is always fixed.
  SessionOptions session;
  int64_t places = 8;  // How many queries run at once. The others wait, in order.
};

// Runs queries as they come, in sessions of its own. A query gets the tokens that it would get
// alone. A start of the prompt that another query has read, or is reading, is not read again.
//
// Any thread may add and cancel at any time. One at a time may step.
class Scheduler {
 public:
  using Id = int64_t;  // They count up from 0.

  // What a step has added to one query.
  struct Update {
    Id id;
    AnswerText text;
    std::vector<Logprobs> logprobs;
    // One of these two comes with its last update. A cancelled query fails with kCancelled.
    std::optional<Answer> answer;
    std::exception_ptr failure;

    bool is_last() const { return answer || failure; }
  };

  struct Load {
    int64_t running;
    int64_t waiting;
  };

  Scheduler(const Model& model, SchedulerOptions options);

  // Of each place, for PreparedQuery.
  int64_t context() const { return options_.session.context; }
  // About the most memory that the places take, once all are full.
  int64_t most_bytes() const;

  // Its model has this one's weights, and any adapter.
  Id add(PreparedQuery query);
  // The query ends in the next step, unless it has ended.
  void cancel(Id id);
  Load load() const;

  // Takes each running query further, by a chunk of its prompt or by a token. If it fails, which
  // only a lack of memory makes it do, no update is lost.
  std::vector<Update> step();

 private:
  struct Entry {
    Id id;
    PreparedQuery query;
    bool is_cancelled = false;  // Under the mutex.
    // These are the stepping thread's.
    std::optional<size_t> place;
    Generator::Id generation = 0;
    int64_t reused_tokens = 0;
    size_t read_bytes = 0;
    size_t read_logprobs = 0;
    bool is_generating = false;  // The generator has it.
  };

  struct Place {
    std::optional<Session> session;
    const Entry* user = nullptr;
    Id last_user = -1;
  };

  // How much of the entry's prompt the place has read, or with `once_read` will have.
  static int64_t shared_with(const Place& place, const Entry& entry, bool once_read = false);
  // Whether it is better off until another query has read more.
  bool should_wait(const Entry& entry) const;
  // Leaves the free place that it picks with as much of the prompt as any has.
  Place& prepare_place(const Entry& entry);
  void admit(Entry& entry);
  static Update update_of(Entry& entry, const Generation& so_far);
  // Runs `work`. If that throws, the entry ends with a last update, for which there is room.
  template <class Work>
  void attempt(Entry& entry, std::vector<Update>& updates, const Work& work);
  void end(Entry& entry);

  Model model_;
  SchedulerOptions options_;
  std::vector<Place> places_;
  Generator generator_;  // After the places, whose sessions it uses to its end.

  mutable std::mutex mutex_;
  std::list<Entry> entries_;
  int64_t running_ = 0;
  Id next_id_ = 0;
};

}  // namespace ingot::runtime
