#include "ptq/memory_room.h"

#include "core/testing.h"

namespace ingot::ptq {
namespace {

using namespace ingot::testing;

constexpr int64_t kMebibyte = 1 << 20;

class Room : public ::testing::Test {
 protected:
  Room() {
    put("proc/meminfo", "MemTotal: 8192000 kB\nMemFree: 5 kB\nMemAvailable: 4096000 kB\n");
    put("proc/self/status", "Name:\tingot\nVmSize:\t 999 kB\nRssAnon:\t 102400 kB\n");
  }

  void put(const std::string& name, const std::string& text) {
    std::filesystem::create_directories((root_ / name).parent_path());
    write_file(root_ / name, text);
  }

  static void expect_room(const MemoryRoom& room, int64_t mebibytes, const std::string& limit) {
    EXPECT_TRUE(room.holds({mebibytes * kMebibyte}));
    EXPECT_THAT(
        [&] { room.check({mebibytes * kMebibyte + 1}, "try less"); },
        FailsWith(limit == "the budget is" ? ErrorCode::kInvalidArgument : ErrorCode::kOutOfMemory,
                  format("needs {} MiB of memory, and {} {} MiB; try less", mebibytes + 1, limit,
                         mebibytes)));
  }

  std::filesystem::path root_ = scratch_folder();
};

TEST_F(Room, IsWhatTheMachineHasFreeAndTheProcessHolds) {
  expect_room(MemoryRoom({}, 1, root_), 4100, "the machine can give it");
  expect_room(MemoryRoom({}, 4, root_), 1100, "the machine can give it");
  expect_room(MemoryRoom(9000 * kMebibyte, 1, root_), 9000, "the budget is");
}

TEST_F(Room, IsTheTightestControlGroupsWhateverTheBudget) {
  put("proc/self/cgroup", "0::/jobs/mine\n");
  put("sys/fs/cgroup/jobs/mine/memory.max", "max\n");
  put("sys/fs/cgroup/jobs/memory.max", format("{}\n", 1000 * kMebibyte));
  put("sys/fs/cgroup/jobs/memory.stat",
      format("file 999999999\nanon_thp 7\nanon {}\n", 300 * kMebibyte));
  expect_room(MemoryRoom(9000 * kMebibyte, 1, root_), 800, "its control group leaves it");
}

TEST_F(Room, ReadsVersion1Too) {
  put("proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/mine\n");
  put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  put("sys/fs/cgroup/memory/mine/memory.limit_in_bytes", format("{}\n", 500 * kMebibyte));
  put("sys/fs/cgroup/memory/mine/memory.stat", format("total_rss {}\n", 100 * kMebibyte));
  expect_room(MemoryRoom({}, 1, root_), 500, "its control group leaves it");
}

}  // namespace
}  // namespace ingot::ptq
