#include "base/system/linux.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <thread>

#include "base/failure.h"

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
  const auto name_of_cpu = [](const fs::path& root) { return arm_cpu_name(root); };
  const char* info =
      "processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd05\n\nCPU implementer\t: 0x41\nCPU part\t: "
      "0xd05\n\n"
      "CPU implementer\t: 0x41\nCPU part\t: 0xd0b\n\nCPU implementer\t: 0x51\nCPU part\t: 0x804\n";
  EXPECT_EQ(read_from({{"proc/cpuinfo", info}}, name_of_cpu), "Cortex-A55 + Cortex-A76 + part 0x804");
  EXPECT_EQ(read_from({{"proc/cpuinfo", "model name\t: other\n"}}, name_of_cpu), std::nullopt);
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

TEST(Cores, FollowTheAffinityMask) {
  std::thread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(current_processor(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(usable_cores(), 1);
  }).join();
}

TEST(Affinity, IsTheSameAfterLeavingAProcessor) {
  std::thread([] {
    cpu_set_t before, after;
    ASSERT_EQ(sched_getaffinity(0, sizeof before, &before), 0);
    leave_processor(current_processor());
    ASSERT_EQ(sched_getaffinity(0, sizeof after, &after), 0);
    EXPECT_TRUE(CPU_EQUAL(&before, &after));
  }).join();
}

// One thread on eight processors, by the rules of Linux 6.2 and later: sched_setaffinity saves its argument
// in `user_cpus_ptr`, and __set_cpus_allowed_ptr intersects each new cpuset with that.
struct Kernel {
  uint8_t cpuset = 0xff;
  uint8_t request = 0xff;
  int calls_until_foreground = -1;
  bool left = false;  // Whether processor 0 was ever ruled out.

  uint8_t mask() const { return (cpuset & request) != 0 ? cpuset & request : cpuset; }
  void count_call() {
    if (calls_until_foreground-- == 0) cpuset = 0xff;
  }
} kernel;

constexpr AffinityCalls simulated_calls = {[](pid_t thread, size_t, cpu_set_t* mask) {
                                             kernel.count_call();
                                             const uint8_t bits = thread == 0 ? kernel.mask() : kernel.cpuset;
                                             CPU_ZERO(mask);
                                             for (int cpu = 0; cpu < 8; ++cpu) {
                                               if ((bits >> cpu & 1) != 0) CPU_SET(cpu, mask);
                                             }
                                             return 0;
                                           },
                                           [](pid_t, size_t, const cpu_set_t* mask) {
                                             kernel.count_call();
                                             kernel.request = 0;
                                             for (int cpu = 0; cpu < 8; ++cpu)
                                               kernel.request |= CPU_ISSET(cpu, mask) ? 1 << cpu : 0;
                                             kernel.left |= (kernel.mask() & 1) == 0;
                                             return 0;
                                           }};

TEST(Affinity, AnAppInTheBackgroundGetsTheBigCoresBack) {
  for (int moment = 0; moment < 10; ++moment) {
    kernel = {.cpuset = 0x0f, .calls_until_foreground = moment};
    move_off(0, simulated_calls);
    EXPECT_TRUE(kernel.left);
    kernel.cpuset = 0xff;
    EXPECT_EQ(kernel.mask(), 0xff) << moment;
  }
}

TEST(Affinity, ThatTheAppChoseIsKept) {
  kernel = {.request = 0x13};
  move_off(0, simulated_calls);
  EXPECT_TRUE(kernel.left);
  EXPECT_EQ(kernel.mask(), 0x13);
}

}  // namespace
}  // namespace sprat
