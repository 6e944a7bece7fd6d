#include "core/thread_pool.h"

#include <chrono>
#include <csignal>
#include <system_error>
#include <thread>
#include <utility>

#include "core/error.h"
#include "core/headroom.h"
#include "core/per_thread.h"
#include "core/standard_floats.h"

namespace ingot {
namespace {

constexpr auto kSpinTime = std::chrono::microseconds(300);
constexpr int kPausesBetweenYields = 128;

// A worker's stack, as most systems size it.
constexpr size_t kUsualStackBytes = 8 << 20;

thread_local bool running_task = false;

// How many forks lie between this process and the one that first asked.
int count_forks() {
  static std::atomic<int> forks = 0;
  [[maybe_unused]] static const bool kIsCounting = [] {
    if (pthread_atfork(nullptr, nullptr, [] { ++forks; }) != 0) throw std::bad_alloc();
    return true;
  }();
  return forks;
}

// Returns 0 or an errno. The thread blocks all signals but those of its own faults.
int start_thread(pthread_t& thread, void* (*run)(void*), void* argument) {
  sigset_t blocked;
  sigset_t callers;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS})
    sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &callers);
  const int cause = pthread_create(&thread, nullptr, run, argument);
  pthread_sigmask(SIG_SETMASK, &callers, nullptr);
  return cause;
}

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
#elif defined(__aarch64__)
      asm volatile("isb");  // It delays as x86's pause does. On most cores, `yield` does nothing.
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
  forks_at_start_ = count_forks();
  try {
    if (!executor_) start();
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

bool ThreadPool::in_task() { return running_task; }

// One at a time, so that none takes the memory that another has just found to be free.
void ThreadPool::start() {
  const auto work = [](void* self) -> void* {
    auto& pool = *static_cast<ThreadPool*>(self);
    const bool is_ready = prepare_thread();
    pool.newest_worker_ = is_ready ? 1 : -1;
    pool.newest_worker_.notify_one();
    if (is_ready) pool.serve();
    return nullptr;
  };
  workers_.reserve(size_ - 1);
  while (std::ssize(workers_) + 1 < size_) {
    newest_worker_ = 0;
    pthread_t worker = {};
    if (const int cause = start_thread(worker, work, this); cause != 0) {
      if (!has_headroom(2 * kUsualStackBytes)) throw std::bad_alloc();
      fail(ErrorCode::kIo, "cannot start {} threads: {}", size_,
           std::generic_category().message(cause));
    }
    workers_.push_back(worker);
    newest_worker_.wait(0);
    if (newest_worker_ < 0) throw std::bad_alloc();
  }
}

bool ThreadPool::forget_parents_workers() {
  if (forks_at_start_ == count_forks()) return false;
  forks_at_start_ = count_forks();
  workers_.clear();
  return true;
}

void ThreadPool::stop() {
  forget_parents_workers();
  unclaimed_ = -1;
  unclaimed_.notify_all();
  for (const pthread_t worker : workers_) pthread_join(worker, nullptr);
}

void ThreadPool::run(int64_t count, const void* task, Call call) {
  if (count <= 1 || size_ == 1 || !std::in_range<int32_t>(count) || busy_.test_and_set()) {
    for (int64_t i = 0; i < count; ++i) call(task, i);
    return;
  }
  if (!executor_ && forget_parents_workers()) {
    try {
      start();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): fewer give the same result.
    }
  }
  task_ = task;
  call_ = call;
  count_ = static_cast<int32_t>(count);
  unfinished_ = count_;
  unclaimed_ = count_;
  if (executor_) {
    const auto help = [](void* pool) {
      if (!prepare_thread()) return;  // The caller runs whatever is left.
      const StandardFloats mode;
      static_cast<ThreadPool*>(pool)->run_unclaimed_tasks();
    };
    executor_(std::min(size_, count_), help, this);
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
  const StandardFloats mode;
  while (unclaimed_ >= 0) {
    if (!spin_until([this] { return unclaimed_ != 0; })) unclaimed_.wait(0);
    run_unclaimed_tasks();
  }
}

}  // namespace ingot
