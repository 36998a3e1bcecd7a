// What the operating system says about this process and machine. Sizes are 0 where it does not tell.
#pragma once

#include <cstddef>
#include <string>

#include "sprat/measure/generation.h"

namespace sprat::measure {

size_t resident_bytes();
size_t proportional_bytes();
// Returns freed memory to the system, and starts the peak again from what is resident now.
void reset_peak_resident();

struct Device {
  std::string architecture;
  std::string os;
};
Device this_device();

}  // namespace sprat::measure
