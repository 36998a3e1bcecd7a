// Parameters of the kernels that round as CMSIS-NN and TFLite Micro do.
#pragma once

#include "kernels/params.h"

namespace sprat {

// The operand is int32 [3][channels]: offsets, multipliers that are not negative, and shifts from -31 to 31.
struct RescaleSumsParams {
  Extent extent;
  OutputRange range;
};

// Weights: int32 [3 + taps][channels, padded to whole vectors]. The first three rows are as above, with the
// input's zero point folded into the offsets.
struct DepthwiseQ31Params {
  Axis rows;
  Axis columns;
  int32_t channels;
  int32_t pad_code;
  OutputRange range;
};

struct Q31Factor {
  int32_t multiplier;
  int32_t shift;
};

// A sum is that of ((code - zero point) * 2^20 * factor) * sign over the two operands. It or their product is
// then scaled by `result`.
struct CombineQ31Params {
  struct Operand {
    int32_t zero_point;
    Q31Factor factor;
    int32_t sign;
  };

  Extent extent;
  Broadcast other;
  Operand operands[2];  // The streamed one first.
  int32_t multiplies;
  Q31Factor result;
  OutputRange range;
};

// Whether the kernels take this factor.
static constexpr bool is_usual_factor(int64_t multiplier, int64_t shift) {
  return multiplier >= 0 && multiplier <= INT32_MAX && shift >= -31 && shift <= 31;
}

}  // namespace sprat
