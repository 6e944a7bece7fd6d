#include "runtime/cpu/thread_count.h"
#include <sched.h>
#include "core/testing.h"

namespace ingot::cpu {
namespace {

using namespace ingot::testing;

// On a machine of 64 cores with these files under /sys/fs/cgroup.
int threads_with(const std::string& memberships, const std::map<std::string, std::string>& files) {
  const std::filesystem::path root = scratch_folder();
  std::filesystem::create_directories(root / "proc/self");
  write_file(root / "proc/self/cgroup", memberships);
  for (const auto& [name, text] : files) {
    const std::filesystem::path path = root / "sys/fs/cgroup" / name;
    std::filesystem::create_directories(path.parent_path());
    write_file(path, text + "\n");
  }
  return within_cpu_limit(64, root);
}

TEST(ThreadCount, FollowsTheContainersLimit) {
  EXPECT_EQ(threads_with("0::/\n", {{"cpu.max", "200000 100000"}}), 2);
  EXPECT_EQ(threads_with("0::/\n", {{"cpu.max", "765000 100000"}}), 7);
  EXPECT_EQ(threads_with("0::/\n", {{"cpu.max", "50000 100000"}}), 1);
  EXPECT_EQ(threads_with("0::/\n", {{"cpu.max", "max 100000"}}), 64);
  EXPECT_EQ(threads_with("0::/\n", {{"cpu.max", "9000000 100000"}}), 64);
  EXPECT_EQ(threads_with("", {}), 64);
}

TEST(ThreadCount, TheTightestGroupAboveCounts) {
  EXPECT_EQ(threads_with("0::/pod/app\n", {{"pod/cpu.max", "300000 100000"},
                                           {"pod/app/cpu.max", "800000 100000"},
                                           {"other/cpu.max", "100000 100000"}}),
            3);
}

TEST(ThreadCount, ReadsVersionOne) {
  const std::string memberships = "5:cpuset:/\n4:cpu,cpuacct:/docker/a\n0::/\n";
  EXPECT_EQ(threads_with(memberships, {{"cpu,cpuacct/cpu.cfs_quota_us", "400000"},
                                       {"cpu,cpuacct/cpu.cfs_period_us", "100000"}}),
            4);
  EXPECT_EQ(threads_with(memberships, {{"cpu,cpuacct/docker/a/cpu.cfs_quota_us", "-1"},
                                       {"cpu,cpuacct/docker/a/cpu.cfs_period_us", "100000"}}),
            64);
}

TEST(ThreadCount, FollowsAffinity) {
  cpu_set_t before;
  ASSERT_EQ(sched_getaffinity(0, sizeof before, &before), 0);
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
  EXPECT_EQ(default_thread_count(), 1);
  sched_setaffinity(0, sizeof before, &before);
}

}  // namespace
}  // namespace ingot::cpu
