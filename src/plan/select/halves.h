// Many models were trained or published in 16 bits, and then exported as float32. Their weights can be kept
// in half the memory, and read in half the time, with no change to any value.
#pragma once

#include "plan/stage_plan.h"

namespace sprat {

// float16 or bfloat16 if that holds every element of a float32 constant, and otherwise float32. Only stored
// constants are looked at, not computed ones.
DType narrowest_float(Value constant, const Request& request);

// Stores floats, at any alignment, in the type that `narrowest_float` has found for them.
void narrow_exactly(std::byte* to, const std::byte* floats, int64_t count, DType dtype);

}  // namespace sprat
