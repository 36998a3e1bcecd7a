// Everything that only one operating system offers, with a plain answer elsewhere.
#pragma once

#ifdef __linux__
#include <sched.h>
#endif

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace sprat {

// Physical cores that this process may use, within its affinity mask and its cgroup's quota. Little cores do
// not count.
int usable_cores();

// Of these processors, those that are not little: that have over half the capacity of the fastest. `root`
// holds sys/.
std::vector<int> big_processors(const std::filesystem::path& root, std::vector<int> processors);

struct ArmFeatures {
  bool dotprod = false;
  bool i8mm = false;
  bool fp16 = false;
};
ArmFeatures arm_features();
// The kinds of core, such as "Cortex-A55 + Cortex-A76". `root` holds proc/.
std::optional<std::string> arm_cpu_name(const std::filesystem::path& root = "/");

// The tightest CPU quota of this process's cgroup and its ancestors, in cores. `root` holds proc/ and sys/.
std::optional<double> cgroup_quota(const std::filesystem::path& root);

// Of the level 1 data cache or the level 2 cache of one core.
std::optional<size_t> cache_bytes(int level);

// Says that this memory is about to be written, which is cheaper than a fault for each page.
void prefault(void* start, size_t size);

// The processor that this thread is on, or -1.
int current_processor();
// Moves this thread to another processor that it may use, if it is on this one. It may then use the same
// processors as before, and any that its cpuset gains later.
void leave_processor(int processor);

#ifdef __linux__
// The move itself, through calls that a test can replace.
struct AffinityCalls {
  int (*get)(pid_t, size_t, cpu_set_t*) = sched_getaffinity;
  int (*set)(pid_t, size_t, const cpu_set_t*) = sched_setaffinity;
};
void move_off(int processor, const AffinityCalls& calls = {});
#endif

// How long this thread has run, and how long it was ready but had to wait for a processor. Zeros if unknown.
// Allocates nothing.
struct ThreadTimes {
  uint64_t running_ns = 0;
  uint64_t waiting_ns = 0;
};
ThreadTimes thread_times();

}  // namespace sprat
