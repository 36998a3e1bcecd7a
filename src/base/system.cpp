#include "base/system.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <set>
#include <string>
#include <thread>

namespace sprat {
namespace {

namespace fs = std::filesystem;

fs::path cpu_folder(int cpu) { return "/sys/devices/system/cpu/cpu" + std::to_string(cpu); }

int cores_in_affinity_mask() {
#ifdef __linux__
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) == 0) {
    std::set<int> cores;  // Each is named by the first of its hardware threads.
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (!CPU_ISSET(cpu, &mask)) continue;
      int first = 0;
      std::ifstream siblings(cpu_folder(cpu) / "topology/thread_siblings_list");
      cores.insert(siblings >> first ? first : cpu);
    }
    return static_cast<int>(cores.size());
  }
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

// Version 2 has "quota period" or "max period" in one file; version 1 has two files, and -1 for no quota.
std::optional<double> quota_in(const fs::path& group) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

}  // namespace

std::optional<double> cgroup_quota(const fs::path& root) {
  std::optional<double> tightest;
  std::ifstream groups(root / "proc/self/cgroup");
  // Each line is "id:controllers:path".
  for (std::string line; std::getline(groups, line);) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const fs::path mount = root / "sys/fs/cgroup" / controllers;
    for (fs::path group = fs::path(line.substr(second + 1)).relative_path();; group = group.parent_path()) {
      const std::optional<double> quota = quota_in(mount / group);
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
      if (group.empty()) break;
    }
  }
  return tightest;
}

int usable_cores() {
  const double cores = cores_in_affinity_mask();
  // Rounded down: a thread that is throttled holds up all the others.
  return std::max(1, static_cast<int>(std::min(cores, cgroup_quota("/").value_or(cores))));
}

std::optional<size_t> cache_bytes(int level) {
  // Linux lists the level 1 data cache, the instruction cache, and then level 2.
  size_t kibibytes = 0;
  std::ifstream(cpu_folder(0) / (level == 1 ? "cache/index0/size" : "cache/index2/size")) >> kibibytes;
  return kibibytes == 0 ? std::nullopt : std::optional(kibibytes * 1024);
}

void prefault([[maybe_unused]] void* start, [[maybe_unused]] size_t size) {
#ifdef MADV_POPULATE_WRITE
  const size_t lead = reinterpret_cast<uintptr_t>(start) % static_cast<size_t>(sysconf(_SC_PAGESIZE));
  madvise(static_cast<std::byte*>(start) - lead, size + lead, MADV_POPULATE_WRITE);
#endif
}

int current_processor() {
#ifdef __linux__
  return sched_getcpu();
#else
  return -1;
#endif
}

void leave_processor([[maybe_unused]] int processor) {
#ifdef __linux__
  cpu_set_t allowed;
  if (processor < 0 || sched_getcpu() != processor || sched_getaffinity(0, sizeof allowed, &allowed) != 0)
    return;
  cpu_set_t others = allowed;
  CPU_CLR(processor, &others);
  if (CPU_COUNT(&others) != 0 && sched_setaffinity(0, sizeof others, &others) == 0)
    sched_setaffinity(0, sizeof allowed, &allowed);
#endif
}

ThreadTimes thread_times() {
  char text[96] = {};
  const int descriptor = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return {};
  const bool has_text = read(descriptor, text, sizeof text - 1) > 0;
  close(descriptor);
  char* rest = text;
  return has_text ? ThreadTimes{std::strtoull(text, &rest, 10), std::strtoull(rest, nullptr, 10)}
                  : ThreadTimes{};
}

}  // namespace sprat
