#pragma once

#include <pthread.h>
#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <vector>

#include "core/arithmetic.h"

namespace ingot {

// Runs loops on several threads, the caller's among them. Idle workers spin briefly, since one
// token takes hundreds of short loops, and then sleep.
//
// Any thread may start a loop. One that starts while another is running, as a nested one does, runs
// on its caller alone. The first exception that a task throws reaches the caller.
//
// Workers take no signal that is meant for the process, and compute in the standard floating-point
// mode. In the child of a fork, the next loop starts new ones.
class ThreadPool {
 public:
  static constexpr int kMaxThreads = 1024;

  // Calls work(argument) `count` times, on any threads and in any order, and waits for them all.
  using Executor = std::function<void(int count, void (*work)(void*), void* argument)>;

  // With an executor, it runs loops on that and starts no thread.
  explicit ThreadPool(int threads, Executor executor = {});
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int size() const { return size_; }
  // Whether this thread is running a task of some pool.
  static bool in_task();

  // Calls task(i) for each i in [0, count). Threads take the next i as they become free.
  template <class Task>
  void for_each(int64_t count, const Task& task) {
    run(count, &task, [](const void* self, int64_t i) { (*static_cast<const Task*>(self))(i); });
  }

  // Calls task(begin, end) on ranges that cover [0, count). `cost` is roughly the number of values
  // that one item touches: work too small to repay a hand-over stays on the caller.
  template <class Task>
  void for_ranges(int64_t count, int64_t cost, const Task& task) {
    const int64_t step = std::max(ceil_div(kSmallestTaskCost, std::max<int64_t>(cost, 1)),
                                  ceil_div(count, kTasksPerThread * size()));
    for_each(ceil_div(count, step),
             [&](int64_t i) { task(i * step, std::min(count, (i + 1) * step)); });
  }

 private:
  using Call = void (*)(const void* task, int64_t index);
  static constexpr int64_t kSmallestTaskCost = 8192;
  static constexpr int64_t kTasksPerThread = 4;

  void run(int64_t count, const void* task, Call call);
  void run_unclaimed_tasks();
  void serve();
  void start();
  void stop();
  // Forgets the workers if they belong to the process that this one was forked from.
  bool forget_parents_workers();

  // The running loop. A thread reads these only while it holds a claimed task, and the loop cannot
  // end before that task has; so a worker that wakes late delays nobody.
  const void* task_ = nullptr;
  Call call_ = nullptr;
  int32_t count_ = 0;
  std::exception_ptr failure_;

  alignas(64) std::atomic<int32_t> unclaimed_ = 0;  // Negative tells the workers to leave.
  alignas(64) std::atomic<int32_t> unfinished_ = 0;
  std::atomic_flag failed_;
  std::atomic_flag busy_;
  int size_;
  Executor executor_;
  std::vector<pthread_t> workers_;
  int forks_at_start_ = 0;
  // Of the worker that is being started: 1 once it is ready, or -1 if it had no memory.
  std::atomic<int32_t> newest_worker_ = 0;
};

}  // namespace ingot
