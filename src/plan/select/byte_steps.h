// Packs a convolution's weights for AVX2's byte multiply. ConvParams has the layout.
#pragma once

#include "plan/select/transpose_words.h"

namespace sprat {

// The steps of a run of so many inputs, with those that its table takes. 0 if the table cannot hold them.
int64_t byte_steps_for(int64_t inputs);

// Like pack_run. Returns the share of the steps that must be done twice.
double pack_byte_run(std::byte* to, int64_t width, WeightRows rows, int64_t inputs);

}  // namespace sprat
