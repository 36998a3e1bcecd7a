// Parameters and layouts of the recurrent kernel.
#pragma once

#include <cstddef>

#include "base/cells.h"

namespace sprat {

// A tile of the kernel's products is a few sequences by this many vectors.
inline constexpr int recurrent_panel_vectors = 4;
// So many words of products of codes add up in 16 bits.
inline constexpr int coded_block = 4;

// Some gates' weights, packed. Each gate's outputs are filled up with zeros to whole vectors, and all of them
// are cut into panels. A panel is a row of biases, and then a row of weights for each of the `depth` inputs.
struct GateMatrix {
  int64_t offset;  // In floats, from the start of the packed weights.
  int32_t first_gate;
  int32_t gates;  // None if the matrix is absent.
  int32_t outputs;
  int32_t depth;
  int32_t panels;
};

struct ActivationParams {
  ActivationKind kind;
  float alpha;
  float beta;
};

// The result's "channels" are the sequences of the batch, so threads can share those.
//
// Scratch: `packed_floats` if the kernel packs. Then for each sequence `sums_stride` floats, and three times
// `state_stride`.
struct RecurrentParams {
  Cell cell;
  ActivationParams activations[3];
  GateMatrix first;   // Of all the gates that take the last output.
  GateMatrix second;  // A GRU's candidate, if that takes the reset output. Or an LSTM's projection.
  int64_t packed_floats;
  int32_t steps;
  int32_t batch;
  int32_t size;
  int32_t width;
  int32_t sums_stride;
  int32_t state_stride;
  float clip;
  float memory_clip;
  bool backwards;
  bool input_forget;
  bool quantizes_state;
  // The first matrix multiplies the state's codes. Its weights are then words of four unsigned bytes, in
  // blocks of `coded_block` words. Each output ends with an int32 to add to those bytes, and their scale.
  bool coded;
  // Positions among the operands, or -1. If the weights are there, the kernel packs them in each call.
  int8_t products, weights, bias, output, memory, peepholes, projection, lengths;
};

// These have internal linkage, so that the planner and each kernel set get copies of their own.

static inline void pack_gates(float* packed, const GateMatrix& matrix, ptrdiff_t lanes, const float* weights,
                              const float* bias) {
  const ptrdiff_t columns = recurrent_panel_vectors * lanes;
  const ptrdiff_t padded = (matrix.outputs + lanes - 1) / lanes * lanes;
  const ptrdiff_t depth = matrix.depth;
  for (ptrdiff_t column = 0; column < matrix.panels * columns; ++column) {
    const bool used = column / padded < matrix.gates && column % padded < matrix.outputs;
    const ptrdiff_t row = (matrix.first_gate + column / padded) * matrix.outputs + column % padded;
    float* to = packed + matrix.offset + column / columns * columns * (depth + 1) + column % columns;
    to[0] = used && bias != nullptr ? bias[row] : 0;
    for (ptrdiff_t k = 0; k < depth; ++k) to[(k + 1) * columns] = used ? weights[row * depth + k] : 0;
  }
}

// The bias and the projection may be null.
static inline void pack_recurrent(float* packed, const RecurrentParams& p, ptrdiff_t lanes,
                                  const float* weights, const float* bias, const float* projection) {
  pack_gates(packed, p.first, lanes, weights, bias);
  const bool projects = projection != nullptr;
  pack_gates(packed, p.second, lanes, projects ? projection : weights, projects ? nullptr : bias);
}

}  // namespace sprat
