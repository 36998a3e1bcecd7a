// The machine, memory and threads on Linux and Android. Files are in posix.cpp.
#include "base/system/linux.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <ctime>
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

// Reads a line such as "VmRSS:  1234 kB".
size_t read_size(const char* path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key)) return std::strtoull(line.c_str() + key.size(), nullptr, 10) * 1024;
  }
  return 0;
}

double read_ms(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return 1e3 * static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e6;
}

int big_cores() {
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
#if defined(__aarch64__)
  constexpr unsigned at_hwcap2 = 26;
  // AT_HWCAP2, HWCAP_ASIMDDP, HWCAP2_I8MM and HWCAP_ASIMDHP, which older headers lack.
  return {.neon = true,
          .dotprod = (getauxval(AT_HWCAP) >> 20 & 1) != 0,
          .i8mm = (getauxval(at_hwcap2) >> 13 & 1) != 0,
          .fp16 = (getauxval(AT_HWCAP) >> 10 & 1) != 0};
#elif defined(__arm__)
  // HWCAP_NEON and HWCAP_VFPv4.
  return {.neon = (getauxval(AT_HWCAP) >> 12 & getauxval(AT_HWCAP) >> 16 & 1) != 0};
#else
  return {};
#endif
}

std::optional<std::string> arm_cpu_name(const fs::path& root) {
  static const std::map<long, const char*> arm_parts = {
      {0xc07, "Cortex-A7"},   {0xc09, "Cortex-A9"},   {0xc0f, "Cortex-A15"},  {0xd03, "Cortex-A53"},
      {0xd05, "Cortex-A55"},  {0xd07, "Cortex-A57"},  {0xd08, "Cortex-A72"},  {0xd09, "Cortex-A73"},
      {0xd0a, "Cortex-A75"},  {0xd0b, "Cortex-A76"},  {0xd0c, "Neoverse N1"}, {0xd0d, "Cortex-A77"},
      {0xd40, "Neoverse V1"}, {0xd41, "Cortex-A78"},  {0xd44, "Cortex-X1"},   {0xd46, "Cortex-A510"},
      {0xd47, "Cortex-A710"}, {0xd48, "Cortex-X2"},   {0xd49, "Neoverse N2"}, {0xd4d, "Cortex-A715"},
      {0xd4e, "Cortex-X3"},   {0xd4f, "Neoverse V2"}, {0xd80, "Cortex-A520"}, {0xd81, "Cortex-A720"},
      {0xd82, "Cortex-X4"}};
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
    names += known ? arm_parts.at(number) : "part" + line.substr(line.find(':') + 1);
  }
  return names.empty() ? std::nullopt : std::optional(names);
}

std::optional<std::string> arm_cpu_name() { return arm_cpu_name("/"); }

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

size_t resident_bytes() { return read_size("/proc/self/status", "VmRSS:"); }

size_t proportional_bytes() { return read_size("/proc/self/smaps_rollup", "Pss:"); }

size_t peak_resident_bytes() { return read_size("/proc/self/status", "VmHWM:"); }

void reset_peak_resident() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
  std::ofstream("/proc/self/clear_refs") << "5";
}

void prefault(void* start, size_t size) {
  // MADV_POPULATE_WRITE. A wheel is built with older headers than the kernel that it runs on.
  constexpr int populate_write = 23;
  const size_t lead = reinterpret_cast<uintptr_t>(start) % mapping_unit();
  madvise(static_cast<std::byte*>(start) - lead, size + lead, populate_write);
}

double thread_processor_ms() { return read_ms(CLOCK_THREAD_CPUTIME_ID); }
double process_processor_ms() { return read_ms(CLOCK_PROCESS_CPUTIME_ID); }

int current_processor() { return sched_getcpu(); }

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

void leave_processor(int processor) {
  if (processor >= 0 && sched_getcpu() == processor) move_off(processor);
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
