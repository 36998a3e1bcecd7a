#include "measure/system.h"

#include <sys/resource.h>
#include <sys/utsname.h>

#include <cstdlib>
#include <fstream>
#include <string_view>

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace sprat::measure {
namespace {

// Reads a line such as "VmRSS:  1234 kB".
size_t read_size(const char* path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key)) return std::strtoull(line.c_str() + key.size(), nullptr, 10) * 1024;
  }
  return 0;
}

}  // namespace

size_t resident_bytes() { return read_size("/proc/self/status", "VmRSS:"); }

size_t proportional_bytes() { return read_size("/proc/self/smaps_rollup", "Pss:"); }

size_t peak_resident_bytes() {
#ifdef __APPLE__
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<size_t>(usage.ru_maxrss);
#else
  return read_size("/proc/self/status", "VmHWM:");
#endif
}

void reset_peak_resident() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
  std::ofstream("/proc/self/clear_refs") << "5";
}

Device this_device() {
  utsname name{};
  uname(&name);
  return {name.machine, std::string(name.sysname) + " " + name.release};
}

}  // namespace sprat::measure
