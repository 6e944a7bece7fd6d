#include "core/thread_pool.h"

#include <chrono>
#include <system_error>
#include <utility>

#include "core/error.h"

namespace ingot {
namespace {

constexpr auto kSpinTime = std::chrono::microseconds(300);
constexpr int kPausesBetweenYields = 128;

thread_local bool running_task = false;

// Whether `done` came true within the spin time. Yielding lets the thread that we wait for run
// where there are more threads than cores.
template <class Done>
bool spin_until(const Done& done) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < kPausesBetweenYields; ++i) {
      if (done()) return true;
#ifdef __x86_64__
      __builtin_ia32_pause();
#endif
    }
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

}  // namespace

ThreadPool::ThreadPool(int threads, Executor executor)
    : size_(threads), executor_(std::move(executor)) {
  require(threads >= 1 && threads <= kMaxThreads, "the thread count must be 1 to {}, not {}",
          kMaxThreads, threads);
  try {
    while (!executor_ && std::ssize(workers_) + 1 < threads)
      workers_.emplace_back([this] { serve(); });
  } catch (const std::system_error& error) {
    stop();
    fail(ErrorCode::kIo, "cannot start {} threads: {}", threads, error.what());
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

bool ThreadPool::in_task() { return running_task; }

void ThreadPool::stop() {
  unclaimed_ = -1;
  unclaimed_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(int64_t count, const void* task, Call call) {
  if (count <= 1 || size_ == 1 || !std::in_range<int32_t>(count) || busy_.test_and_set()) {
    for (int64_t i = 0; i < count; ++i) call(task, i);
    return;
  }
  task_ = task;
  call_ = call;
  count_ = static_cast<int32_t>(count);
  unfinished_ = count_;
  unclaimed_ = count_;
  if (executor_) {
    executor_(
        std::min(size_, count_),
        [](void* pool) { static_cast<ThreadPool*>(pool)->run_unclaimed_tasks(); }, this);
  } else {
    unclaimed_.notify_all();
  }
  run_unclaimed_tasks();
  if (!spin_until([this] { return unfinished_ == 0; })) {
    for (int32_t left = unfinished_; left != 0; left = unfinished_) unfinished_.wait(left);
  }
  const std::exception_ptr failure = std::exchange(failure_, nullptr);
  failed_.clear();
  busy_.clear();
  if (failure) std::rethrow_exception(failure);
}

void ThreadPool::run_unclaimed_tasks() {
  const bool was_running = std::exchange(running_task, true);
  int32_t left = unclaimed_;
  while (left > 0) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
    try {
      if (!failed_.test()) call_(task_, count_ - left);
    } catch (...) {
      if (!failed_.test_and_set()) failure_ = std::current_exception();
    }
    if (--unfinished_ == 0) unfinished_.notify_one();
    left = unclaimed_;
  }
  running_task = was_running;
}

void ThreadPool::serve() {
  while (unclaimed_ >= 0) {
    if (!spin_until([this] { return unclaimed_ != 0; })) unclaimed_.wait(0);
    run_unclaimed_tasks();
  }
}

}  // namespace ingot
