#include "core/thread_pool.h"
#include <latch>
#include "core/testing.h"

namespace ingot {
namespace {

using namespace ingot::testing;

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int size : {1, 2, 5}) {
    ThreadPool threads(size);
    for (int count = 0; count < 300; ++count) {
      std::vector<int> runs(count);
      threads.for_each(count, [&](int64_t i) { ++runs[i]; });
      threads.for_ranges(count, 1000, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) runs[i] += 10;
      });
      ASSERT_EQ(runs, std::vector<int>(count, 11));
    }
  }
}

TEST(ThreadPool, WakesSleepingWorkers) {
  ThreadPool threads(3);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  std::latch all_running(3);
  threads.for_each(3, [&](int64_t) { all_running.arrive_and_wait(); });
  EXPECT_TRUE(all_running.try_wait());
}

TEST(ThreadPool, ServesNestedAndConcurrentLoops) {
  ThreadPool threads(3);
  std::atomic<int> total = 0;
  const auto work = [&] {
    for (int i = 0; i < 200; ++i) {
      threads.for_each(4, [&](int64_t) { threads.for_each(5, [&](int64_t) { ++total; }); });
    }
  };
  std::thread other(work);
  work();
  other.join();
  EXPECT_EQ(total, 2 * 200 * 4 * 5);
}

TEST(ThreadPool, PassesOnAnErrorAndKeepsWorking) {
  ThreadPool threads(3);
  const auto failing = [&] {
    threads.for_each(50, [](int64_t i) { require(i != 17, "task {}", i); });
  };
  EXPECT_THAT(failing, FailsWith(ErrorCode::kInvalidArgument, "task 17"));
  std::atomic<int> total = 0;
  threads.for_each(50, [&](int64_t) { ++total; });
  EXPECT_EQ(total, 50);
  EXPECT_THAT([] { ThreadPool none(0); }, FailsWith(ErrorCode::kInvalidArgument, "thread count"));
}

}  // namespace
}  // namespace ingot
