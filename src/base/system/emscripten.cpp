// The machine, memory and threads in WebAssembly, which hides nearly all of them. Files are in posix.cpp.
#include <emscripten/threading.h>
#include <malloc.h>

#include <algorithm>

#include "base/system.h"

namespace sprat {

int usable_cores() { return std::max(emscripten_num_logical_cores(), 1); }
std::optional<size_t> cache_bytes(int /*level*/) { return {}; }

ArmFeatures arm_features() { return {}; }
std::optional<std::string> arm_cpu_name() { return {}; }

// A module's memory never shrinks, so these count what is allocated in it, and know of no peak.
size_t resident_bytes() { return mallinfo().uordblks; }
size_t proportional_bytes() { return 0; }
size_t peak_resident_bytes() { return resident_bytes(); }
void reset_peak_resident() {}

void prefault(void* /*start*/, size_t /*size*/) {}

int current_processor() { return -1; }
void leave_processor(int /*processor*/) {}
ThreadTimes thread_times() { return {}; }
// The C library would give the wall clock for these.
double thread_processor_ms() { return 0; }
double process_processor_ms() { return 0; }

}  // namespace sprat
