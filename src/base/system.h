// Everything that only Linux offers, with a plain answer elsewhere.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>

namespace sprat {

// Physical cores that this process may use, within its affinity mask and its cgroup's quota.
int usable_cores();

// The tightest CPU quota of this process's cgroup and its ancestors, in cores. `root` holds proc/ and sys/.
std::optional<double> cgroup_quota(const std::filesystem::path& root);

// Of the level 1 data cache or the level 2 cache of one core.
std::optional<size_t> cache_bytes(int level);

// Says that this memory is about to be written, which is cheaper than a fault for each page.
void prefault(void* start, size_t size);

// The processor that this thread is on, or -1.
int current_processor();
// Moves this thread to another processor that it may use, if it is on this one. Its affinity stays as it was.
void leave_processor(int processor);

// How long this thread has run, and how long it was ready but had to wait for a processor. Zeros if unknown.
// Allocates nothing.
struct ThreadTimes {
  uint64_t running_ns = 0;
  uint64_t waiting_ns = 0;
};
ThreadTimes thread_times();

}  // namespace sprat
