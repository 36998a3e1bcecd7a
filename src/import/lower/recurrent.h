// One direction of one layer of an RNN, a GRU or an LSTM.
#pragma once

#include "ops/recurrent.h"

namespace sprat::lower {

struct RecurrentLayer {
  Value input_weights;  // [gates * size, inputs], with the gates in the primitive's order.
  Value input_bias;     // May be none.
  // All but the products. The initial state may have an axis of size 1 in front.
  RecurrentOperands<Value> operands;
  RecurrentAttrs attrs;  // If the state is quantized, so is the input.
};

struct Recurrence {
  Value outputs;  // [steps, batch, width].
  Value output;   // The last state: [1, batch, width],
  Value memory;   // and for an LSTM [1, batch, size].
};

// x is [steps, batch, inputs]. Half precision is computed in float32.
Recurrence recurrent(Value x, RecurrentLayer layer);

}  // namespace sprat::lower
