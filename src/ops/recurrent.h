// The part of an RNN, a GRU or an LSTM that must go step by step, in one direction. What each step adds from
// its input is known ahead, and comes from an ordinary linear layer over all the steps.
//
// With h the last output, x the step's products, s = weights . h + bias, and f, g and k the activations:
//   rnn   h = f(x + s)
//   gru   The gates are update, reset and candidate.
//         z = f(x0 + s0), r = f(x1 + s1), h = (1 - z) g(x2 + s2) + z h, where s2 is made from r h. With
//         `linear_before_reset` it is made from h, and then multiplied by r.
//   lstm  The gates are input, output, forget and candidate. c is the memory, and p the peepholes.
//         c = f(x2 + s2 + p2 c) c + f(x0 + s0 + p0 c) g(x3 + s3), and then h = f(x1 + s1 + p1 c) k(c).
//         With a projection, h is that matrix times this.
#pragma once

#include <cmath>

#include "base/cells.h"
#include "graph/graph.h"

namespace sprat {

struct GateActivation {
  ActivationKind kind = ActivationKind::tanh;
  Real alpha = 0;
  Real beta = 0;
};

struct RecurrentAttrs {
  Cell cell = Cell::rnn;
  int64_t backwards = 0;
  GateActivation activations[3] = {};
  Real clip = HUGE_VAL;             // The largest magnitude that f and g are given.
  Real memory_clip = HUGE_VAL;      // The largest magnitude of an LSTM's c.
  int64_t linear_before_reset = 0;  // For a GRU.
  int64_t input_forget = 0;         // An LSTM's forget gate is 1 less its input gate.
  // The weights of an LSTM take h after a round trip through uint8 codes that cover the whole batch and 0.
  int64_t quantizes_state = 0;
  int64_t present = 0;  // Set by `ops::recurrent`: a bit for each operand that the node has.
};

// The usual activations of a cell.
RecurrentAttrs recurrent_attrs(Cell cell);

// All but `lengths` are float32, or all float64. `width` is `size` unless there is a projection.
template <class Tensor>
struct RecurrentOperands {
  Tensor products = {};  // [steps, batch, gates * size].
  Tensor weights = {};   // [gates * size, width].
  // The rest may be none, which for the first four means zeros.
  Tensor bias = {};        // [gates * size].
  Tensor output = {};      // [batch, width]: h before the first step.
  Tensor memory = {};      // [batch, size]: c before the first step.
  Tensor peepholes = {};   // [3 * size].
  Tensor projection = {};  // [width, size].
  // int32 [batch]. From its length on, a sequence keeps its state and gives zeros. One that has no steps ends
  // with a state of zeros.
  Tensor lengths = {};
};

namespace ops {

extern const Op recurrent_op;

// The result is [steps + 2, batch, the larger of size and width], filled up with zeros: each step's h, then
// the last h, then the last c. A cell without memory has the last h there again.
Value recurrent(const RecurrentOperands<Value>& operands, RecurrentAttrs attrs);
RecurrentOperands<Value> recurrent_operands(Value node);

}  // namespace ops
}  // namespace sprat
