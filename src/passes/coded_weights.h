// Finds the codes behind float weights that a file stores quantized.
#pragma once

#include <optional>

#include "graph/graph.h"

namespace sprat::passes {

struct CodedWeights {
  Value codes;   // In the weights' shape, less their zero points: int8, or int16 if those do not allow it.
  Value scales;  // float32 [outputs, groups], or [1, 1] if one serves all. A group is a run of an output's
                 // weights.

  Value scales_of_each_output() const;  // Never [1, 1] for several.
};

// Whether a constant is a dequantized one, whatever its layout.
bool is_dequantized(Value weights);
// For weights whose first axis is the outputs. None if they are not 8-bit codes or fewer, or if their scales
// run along another axis. Plain int8 cast to floats counts, and so does that times a factor for each output.
std::optional<CodedWeights> coded_weights(Value weights);
// Whether those codes, times any 8-bit input, cannot overflow.
bool sums_fit_32_bits(Value codes);

}  // namespace sprat::passes
