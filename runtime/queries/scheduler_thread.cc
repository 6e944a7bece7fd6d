#include "runtime/queries/scheduler_thread.h"

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

namespace ingot::runtime {

// Under the state's mutex.
struct SchedulerThread::Inbox {
  std::vector<Scheduler::Id> ids;
  std::vector<Scheduler::Update> updates;
  bool has_lost_updates = false;  // For lack of memory.
  std::condition_variable filled;
};

struct SchedulerThread::State {
  struct Address {
    std::shared_ptr<Inbox> inbox;
    int64_t index;
  };

  State(const Model& model, const SchedulerOptions& options, int64_t most_waiting)
      : scheduler(model, options), capacity(options.places + most_waiting) {}

  // The thread's whole work.
  void run() {
    std::unique_lock lock(mutex);
    while (!addresses.empty()) {
      lock.unlock();
      std::vector<Scheduler::Update> updates = step();
      lock.lock();
      for (Scheduler::Update& update : updates) deliver(update);
    }
    is_running = false;
    stopped.notify_all();
  }

  std::vector<Scheduler::Update> step() {
    try {
      return scheduler.step();
    } catch (const std::bad_alloc&) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      return {};
    }
  }

  void deliver(Scheduler::Update& update) {
    const auto found = addresses.find(update.id);
    if (found == addresses.end()) return;
    const auto [inbox, index] = found->second;
    if (update.is_last()) addresses.erase(found);
    if (const std::optional<Answer>& answer = update.answer) {
      ++totals.answers;
      totals.prompt_tokens += answer->prompt_tokens;
      totals.reused_tokens += answer->reused_tokens;
      totals.new_tokens += std::ssize(answer->generation.tokens);
    }
    update.id = index;
    try {
      inbox->updates.push_back(std::move(update));
    } catch (const std::bad_alloc&) {
      inbox->has_lost_updates = true;
    }
    inbox->filled.notify_all();
  }

  Scheduler scheduler;
  int64_t capacity;
  std::mutex mutex;
  std::map<Scheduler::Id, Address> addresses;  // Of the queries that have not ended.
  Totals totals;
  bool is_running = false;
  std::condition_variable stopped;
};

SchedulerThread::Ticket::~Ticket() {
  if (state_) cancel();
}

void SchedulerThread::Ticket::cancel() {
  for (const Scheduler::Id id : inbox_->ids) state_->scheduler.cancel(id);
}

std::vector<Scheduler::Update> SchedulerThread::Ticket::wait(std::chrono::milliseconds longest) {
  std::unique_lock lock(state_->mutex);
  inbox_->filled.wait_for(lock, longest, [&] { return !inbox_->updates.empty(); });
  if (inbox_->has_lost_updates) throw std::bad_alloc();
  return std::exchange(inbox_->updates, {});
}

SchedulerThread::SchedulerThread(const Model& model, const SchedulerOptions& options,
                                 int64_t most_waiting)
    : state_(std::make_shared<State>(model, options, most_waiting)) {}

SchedulerThread::~SchedulerThread() {
  std::unique_lock lock(state_->mutex);
  for (const auto& [id, address] : state_->addresses) state_->scheduler.cancel(id);
  state_->stopped.wait(lock, [&] { return !state_->is_running; });
}

const Scheduler& SchedulerThread::scheduler() const { return state_->scheduler; }

int64_t SchedulerThread::capacity() const { return state_->capacity; }

SchedulerThread::Totals SchedulerThread::totals() const {
  const std::lock_guard lock(state_->mutex);
  return state_->totals;
}

std::optional<SchedulerThread::Ticket> SchedulerThread::submit(std::vector<PreparedQuery> queries) {
  Ticket ticket(state_, std::make_shared<Inbox>());
  std::vector<Scheduler::Id>& ids = ticket.inbox_->ids;
  ids.reserve(queries.size());
  const std::lock_guard lock(state_->mutex);
  if (std::ssize(state_->addresses) + std::ssize(queries) > state_->capacity) return std::nullopt;
  if (!state_->is_running) {
    std::thread([state = state_] { state->run(); }).detach();
    state_->is_running = true;
  }
  for (PreparedQuery& query : queries) {
    ids.push_back(state_->scheduler.add(std::move(query)));
    state_->addresses.emplace(ids.back(), State::Address{ticket.inbox_, std::ssize(ids) - 1});
  }
  return ticket;
}

}  // namespace ingot::runtime
