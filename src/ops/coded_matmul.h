// A product of two quantized activations, as in quantized attention. Only the host's passes make this node.
#pragma once

#include "ops/matmul.h"

namespace sprat::ops {

// It has MatmulAttrs.
extern const Op coded_matmul_op;

// A longer sum could overflow 32 bits.
inline constexpr int64_t deepest_coded_matmul = INT32_MAX / (255 * 255);

// As `matmul`, for 8-bit codes of one rank. The sums of the codes less their zero points are exact. Each is
// rounded to float32, and multiplied by the product of the two scales.
Value coded_matmul(Value a, Value b, bool transposed_b);

}  // namespace sprat::ops
