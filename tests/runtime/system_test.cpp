#include "base/system.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <random>

#include "base/failure.h"
#include "plan/arena.h"
#include "runtime/thread_pool.h"

namespace sprat {
namespace {

namespace fs = std::filesystem;

using Files = std::initializer_list<std::pair<const char*, const char*>>;

// What `read` finds in a file system that has only these files.
template <class Read>
auto read_from(Files files, Read read) {
  const fs::path root = fs::path(testing::TempDir()) / fmt::format("sprat_system_{}", getpid());
  for (const auto& [name, text] : files) {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }
  auto found = read(root);
  fs::remove_all(root);
  return found;
}

std::optional<double> quota_of(Files files) { return read_from(files, cgroup_quota); }

TEST(Cores, LittleOnesDoNotCount) {
  const auto big_of = [](const std::vector<int>& allowed) {
    return read_from({{"sys/devices/system/cpu/cpu0/cpu_capacity", "325\n"},
                      {"sys/devices/system/cpu/cpu1/cpu_capacity", "325\n"},
                      {"sys/devices/system/cpu/cpu2/cpu_capacity", "828\n"},
                      {"sys/devices/system/cpu/cpu3/cpu_capacity", "1024\n"}},
                     [&](const fs::path& root) { return big_processors(root, allowed); });
  };
  EXPECT_EQ(big_of({0, 1, 2, 3}), (std::vector{2, 3}));
  EXPECT_EQ(big_of({0, 1}), (std::vector{0, 1}));
  EXPECT_EQ(big_of({0, 3, 4}), (std::vector{0, 3, 4}));  // Nothing is known of the last.
}

TEST(Cores, AreNamedByTheirArmPartNumbers) {
  const char* info =
      "processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd05\n\nCPU implementer\t: 0x41\nCPU part\t: "
      "0xd05\n\n"
      "CPU implementer\t: 0x41\nCPU part\t: 0xd0b\n\nCPU implementer\t: 0x51\nCPU part\t: 0x804\n";
  EXPECT_EQ(read_from({{"proc/cpuinfo", info}}, arm_cpu_name), "Cortex-A55 + Cortex-A76 + arm64 part 0x804");
  EXPECT_EQ(read_from({{"proc/cpuinfo", "model name\t: other\n"}}, arm_cpu_name), std::nullopt);
}

TEST(Cgroup, TheTightestQuotaCounts) {
  EXPECT_EQ(quota_of({{"proc/self/cgroup", "0::/a/b\n"},
                      {"sys/fs/cgroup/a/b/cpu.max", "max 100000\n"},
                      {"sys/fs/cgroup/a/cpu.max", "150000 100000\n"},
                      {"sys/fs/cgroup/cpu.max", "400000 100000\n"}}),
            1.5);
  EXPECT_EQ(quota_of({{"proc/self/cgroup", "3:cpuset:/\n2:cpu,cpuacct:/job\n"},
                      {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "200000\n"},
                      {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"}}),
            2);
  EXPECT_EQ(quota_of({{"proc/self/cgroup", "1:cpu:/\n"},
                      {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n"},
                      {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}),
            std::nullopt);
}

#ifdef __linux__
TEST(Cores, FollowTheAffinityMask) {
  std::thread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(current_processor(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(usable_cores(), 1);
  }).join();
}
#endif

TEST(ThreadPool, NoWorkerIsInAJobAfterItReturns) {
  ThreadPool pool(4);
  for (int round = 0; round < 300; ++round) {
    struct Counts {
      int threads;
      std::atomic<int> entered[4] = {};
      std::atomic<int> inside = 0;
    } counts = {pool.threads_to_use()};
    pool.run(
        [](void* context, int thread) {
          auto& shared = *static_cast<Counts*>(context);
          ++shared.inside;
          ++shared.entered[thread];
          std::this_thread::yield();
          --shared.inside;
        },
        &counts);
    ASSERT_EQ(counts.inside, 0);
    ASSERT_EQ(counts.entered[0], 1);
    for (int thread = 1; thread < 4; ++thread)
      ASSERT_LE(counts.entered[thread], thread < counts.threads ? 1 : 0);
  }
}

TEST(ThreadPool, SleepingWorkersWake) {
  ThreadPool pool(2);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  ASSERT_EQ(pool.threads_to_use(), 2);
  std::atomic<int> arrived = 0;
  pool.run(
      [](void* context, int /*thread*/) {
        auto& count = *static_cast<std::atomic<int>*>(context);
        ++count;
        for (int tries = 0; count != 2 && tries < 30'000; ++tries)
          std::this_thread::sleep_for(std::chrono::milliseconds(1));
      },
      &arrived);
  EXPECT_EQ(arrived, 2);
}

TEST(Arena, LiveBlocksNeverOverlapAndFreedOnesAreReused) {
  std::mt19937 random(1);
  ArenaLayout arena;
  std::vector<std::pair<size_t, size_t>> live;
  for (int round = 0; round < 2000; ++round) {
    const size_t bytes = 1 + random() % 5000;
    const size_t offset = arena.take(bytes);
    ASSERT_EQ(offset % 64, 0);
    ASSERT_LE(offset + bytes, arena.bytes());
    for (const auto& [start, size] : live) ASSERT_TRUE(offset + bytes <= start || start + size <= offset);
    live.emplace_back(offset, bytes);
    while (live.size() > random() % 8) {
      std::swap(live[random() % live.size()], live.back());
      arena.give_back(live.back().first, live.back().second);
      live.pop_back();
    }
  }
  EXPECT_LT(arena.bytes(), 16 * 5000);
}

}  // namespace
}  // namespace sprat
