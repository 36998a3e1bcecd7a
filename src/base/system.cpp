#include "base/system.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __APPLE__
#include <sys/sysctl.h>
#elif defined(__linux__)
#include <sys/auxv.h>
#endif

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <set>
#include <string>
#include <thread>

namespace sprat {
namespace {

namespace fs = std::filesystem;

fs::path cpu_folder(int cpu, const fs::path& root = "/") {
  return root / ("sys/devices/system/cpu/cpu" + std::to_string(cpu));
}

#ifdef __APPLE__
int64_t system_number(const char* name) {
  int64_t value = 0;  // A narrower answer fills its low bytes.
  size_t size = sizeof value;
  return sysctlbyname(name, &value, &size, nullptr, 0) == 0 ? value : 0;
}
#endif

int big_cores() {
#ifdef __linux__
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) == 0) {
    std::vector<int> allowed;
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &mask)) allowed.push_back(cpu);
    }
    std::set<int> cores;  // Each is named by the first of its hardware threads.
    for (const int cpu : big_processors("/", allowed)) {
      int first = 0;
      std::ifstream siblings(cpu_folder(cpu) / "topology/thread_siblings_list");
      cores.insert(siblings >> first ? first : cpu);
    }
    return static_cast<int>(cores.size());
  }
#elif defined(__APPLE__)
  if (const int64_t cores = system_number("hw.perflevel0.physicalcpu"); cores > 0)
    return static_cast<int>(cores);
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

std::vector<int> big_processors(const fs::path& root, std::vector<int> processors) {
  std::map<int, int> capacities;
  int highest = 0;
  for (const int cpu : processors) {
    if (!(std::ifstream(cpu_folder(cpu, root) / "cpu_capacity") >> capacities[cpu])) return processors;
    highest = std::max(highest, capacities[cpu]);
  }
  std::erase_if(processors,
                [&](int cpu) { return capacities[cpu] != highest && capacities[cpu] <= highest / 2; });
  return processors;
}

ArmFeatures arm_features() {
#if defined(__aarch64__) && defined(__APPLE__)
  return {system_number("hw.optional.arm.FEAT_DotProd") != 0, system_number("hw.optional.arm.FEAT_I8MM") != 0,
          system_number("hw.optional.arm.FEAT_FP16") != 0};
#elif defined(__aarch64__) && defined(__linux__)
  // HWCAP_ASIMDDP, HWCAP2_I8MM and HWCAP_ASIMDHP, which older headers lack.
  return {(getauxval(AT_HWCAP) >> 20 & 1) != 0, (getauxval(AT_HWCAP2) >> 13 & 1) != 0,
          (getauxval(AT_HWCAP) >> 10 & 1) != 0};
#else
  return {};
#endif
}

std::optional<std::string> arm_cpu_name(const fs::path& root) {
  static const std::map<long, const char*> arm_parts = {
      {0xd03, "Cortex-A53"},  {0xd05, "Cortex-A55"},  {0xd07, "Cortex-A57"},  {0xd08, "Cortex-A72"},
      {0xd09, "Cortex-A73"},  {0xd0a, "Cortex-A75"},  {0xd0b, "Cortex-A76"},  {0xd0c, "Neoverse N1"},
      {0xd0d, "Cortex-A77"},  {0xd40, "Neoverse V1"}, {0xd41, "Cortex-A78"},  {0xd44, "Cortex-X1"},
      {0xd46, "Cortex-A510"}, {0xd47, "Cortex-A710"}, {0xd48, "Cortex-X2"},   {0xd49, "Neoverse N2"},
      {0xd4d, "Cortex-A715"}, {0xd4e, "Cortex-X3"},   {0xd4f, "Neoverse V2"}, {0xd80, "Cortex-A520"},
      {0xd81, "Cortex-A720"}, {0xd82, "Cortex-X4"}};
  constexpr long arm_limited = 0x41;
  std::string names;
  std::set<long> seen;
  long maker = 0;
  std::ifstream info(root / "proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const long number = std::strtol(line.c_str() + (line.find(':') + 1), nullptr, 0);
    if (line.starts_with("CPU implementer")) maker = number;
    if (!line.starts_with("CPU part") || !seen.insert(number).second) continue;
    const bool known = maker == arm_limited && arm_parts.contains(number);
    names += names.empty() ? "" : " + ";
    names += known ? arm_parts.at(number) : "arm64 part" + line.substr(line.find(':') + 1);
  }
  return names.empty() ? std::nullopt : std::optional(names);
}

int usable_cores() {
  const double cores = big_cores();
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

#ifdef __linux__
// What a thread reads as its affinity is what was asked for, cut down to its cpuset. Since Linux 6.2 what it
// writes is kept as a request (`user_cpus_ptr`) that limits every later cpuset. So writing back what was read
// would hold a thread to the little cores that Android gives an app in the background, for good. The request
// that this leaves behind rules out only those processors that the cpuset offered and the thread did not
// have.
void move_off(int processor, const AffinityCalls& calls) {
  constexpr size_t size = sizeof(cpu_set_t);
  cpu_set_t leader_before, leader_after, allowed, cpuset, request;
  if (calls.get(getpid(), size, &leader_before) != 0 || calls.get(0, size, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(processor, &others);
  std::memset(&request, 0xff, size);
  if (CPU_COUNT(&others) == 0 || calls.set(0, size, &request) != 0) return;
  // If the process changed cpusets between the two readings, their difference means nothing.
  if (calls.get(0, size, &cpuset) == 0 && calls.get(getpid(), size, &leader_after) == 0 &&
      CPU_EQUAL(&leader_before, &leader_after)) {
    cpu_set_t ruled_out;
    CPU_OR(&ruled_out, &cpuset, &allowed);
    CPU_XOR(&ruled_out, &ruled_out, &allowed);
    CPU_XOR(&request, &request, &ruled_out);
  }
  calls.set(0, size, &others);
  calls.set(0, size, &request);
}
#endif

void leave_processor([[maybe_unused]] int processor) {
#ifdef __linux__
  if (processor >= 0 && sched_getcpu() == processor) move_off(processor);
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
