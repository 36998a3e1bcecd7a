// How ONNX spells the activations of its recurrent operators, for the importer and the writer.
#pragma once

#include <string_view>

#include "base/cells.h"

namespace sprat::onnx {

struct ActivationName {
  std::string_view name;
  ActivationKind kind;
  int parameters = 0;  // How many of alpha and beta it takes. These are their defaults.
  float alpha = 0;
  float beta = 0;
};

inline constexpr ActivationName activation_names[] = {
    {"Elu", ActivationKind::elu, 1, 1},
    {"HardSigmoid", ActivationKind::hard_sigmoid, 2, 0.2F, 0.5F},
    {"LeakyRelu", ActivationKind::leaky_relu, 1, 0.01F},
    {"Relu", ActivationKind::relu},
    {"Sigmoid", ActivationKind::sigmoid},
    {"Softplus", ActivationKind::softplus},
    {"Softsign", ActivationKind::softsign},
    {"Tanh", ActivationKind::tanh},
    {"ThresholdedRelu", ActivationKind::thresholded_relu, 1, 1},
};

// For each direction.
constexpr int64_t activations_in(Cell cell) { return cell == Cell::rnn ? 1 : gates_of(cell) - 1; }

}  // namespace sprat::onnx
