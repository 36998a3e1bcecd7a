// The kinds of recurrent cell, for the primitive (ops/recurrent.h has the formulas) and for its kernel.
#pragma once

#include <cstdint>

namespace sprat {

enum class Cell : int64_t { rnn, gru, lstm };

constexpr int64_t gates_of(Cell cell) { return cell == Cell::rnn ? 1 : cell == Cell::gru ? 3 : 4; }

enum class ActivationKind : int64_t {
  sigmoid,
  tanh,
  relu,
  leaky_relu,        // x > 0 ? x : alpha * x.
  thresholded_relu,  // x > alpha ? x : 0.
  elu,               // x > 0 ? x : alpha * (exp(x) - 1).
  hard_sigmoid,      // clamp(alpha * x + beta, 0, 1).
  softsign,
  softplus,
};

}  // namespace sprat
