#pragma once

#include "kernels/params.h"

namespace sprat {

// Operands: the packed weights, the zero point, and an int32 bias. The weights start with two runs of
// `stride` int32: each output's offset, and the sum of its weights with that offset. Those of `conv_u8`
// follow. Scratch: that of `conv_u8`, or if it is more, an int32 for each pixel that the strip reads.
struct DynamicConvParams {
  ConvParams conv;
  int32_t stride;
  int32_t gives_reals;
};

}  // namespace sprat
