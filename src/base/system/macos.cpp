// The machine, memory and threads on macOS. Files are in posix.cpp.
#include <mach/mach.h>
#include <malloc/malloc.h>
#include <sys/sysctl.h>

#include <algorithm>
#include <atomic>
#include <ctime>

#include "base/system.h"

namespace sprat {
namespace {

int64_t system_number(const char* name) {
  int64_t value = 0;  // A narrower answer fills its low bytes.
  size_t size = sizeof value;
  return sysctlbyname(name, &value, &size, nullptr, 0) == 0 ? value : 0;
}

// Of the performance cores, or of all where they are of one kind.
int64_t core_number(const std::string& name) {
  const int64_t of_fastest = system_number(("hw.perflevel0." + name).c_str());
  return of_fastest > 0 ? of_fastest : system_number(("hw." + name).c_str());
}

mach_task_basic_info task_memory() {
  mach_task_basic_info info = {};
  mach_msg_type_number_t count = MACH_TASK_BASIC_INFO_COUNT;
  task_info(mach_task_self(), MACH_TASK_BASIC_INFO, reinterpret_cast<task_info_t>(&info), &count);
  return info;
}

std::atomic<size_t> old_peak = 0;

}  // namespace

int usable_cores() { return static_cast<int>(std::max<int64_t>(core_number("physicalcpu"), 1)); }

std::optional<size_t> cache_bytes(int level) {
  // The cores of a cluster share their level 2 cache.
  const int64_t sharers = std::max<int64_t>(system_number("hw.perflevel0.cpusperl2"), 1);
  const int64_t bytes = level == 1 ? core_number("l1dcachesize") : core_number("l2cachesize") / sharers;
  return bytes > 0 ? std::optional(static_cast<size_t>(bytes)) : std::nullopt;
}

ArmFeatures arm_features() {
  return {.neon = system_number("hw.optional.arm64") != 0,
          .dotprod = system_number("hw.optional.arm.FEAT_DotProd") != 0,
          .i8mm = system_number("hw.optional.arm.FEAT_I8MM") != 0,
          .fp16 = system_number("hw.optional.arm.FEAT_FP16") != 0};
}

std::optional<std::string> arm_cpu_name() {
  char name[128] = {};
  size_t size = sizeof name - 1;
  if (sysctlbyname("machdep.cpu.brand_string", name, &size, nullptr, 0) != 0) return {};
  return name;
}

size_t resident_bytes() { return task_memory().resident_size; }

size_t proportional_bytes() { return 0; }

size_t peak_resident_bytes() {
  const mach_task_basic_info memory = task_memory();
  return memory.resident_size_max > old_peak ? memory.resident_size_max : memory.resident_size;
}

void reset_peak_resident() {
  malloc_zone_pressure_relief(nullptr, 0);
  old_peak = task_memory().resident_size_max;
}

void prefault(void* /*start*/, size_t /*size*/) {}

double thread_processor_ms() {
  return static_cast<double>(clock_gettime_nsec_np(CLOCK_THREAD_CPUTIME_ID)) / 1e6;
}
double process_processor_ms() {
  return static_cast<double>(clock_gettime_nsec_np(CLOCK_PROCESS_CPUTIME_ID)) / 1e6;
}

// macOS places threads by itself, and does not say how long they waited.
int current_processor() { return -1; }
void leave_processor(int /*processor*/) {}
ThreadTimes thread_times() { return {}; }

}  // namespace sprat
