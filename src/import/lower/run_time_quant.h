// One scale and zero point for a whole tensor, known only when running. They take ordinary arithmetic, which
// has tuned kernels and the same bits. `use_dynamic_layers` knows this form.
#pragma once

#include "ops/ops.h"

namespace sprat::lower {

// Each has one element. The zero point may be none.
struct RunTimeQuant {
  Value scale;
  Value zero_point;
};

// For uint8 codes whose range holds 0 and all of float32 x.
RunTimeQuant covering_quant(Value x);

// The codes have 8 bits.
Value to_codes(Value x, const RunTimeQuant& quant, DType dtype, QuantizeAttrs attrs = {});
Value from_codes(Value codes, const RunTimeQuant& quant);

// x after a round trip through such codes, with a scale of at least `least_scale`.
Value round_dynamically(Value x, float least_scale = 0);

}  // namespace sprat::lower
