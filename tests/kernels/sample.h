// Seeded graphs and data, for the kernels' tests and benchmarks.
#pragma once

#include <functional>
#include <limits>
#include <random>

#include "ops/ops.h"

namespace sprat::test {

inline constexpr float infinity = std::numeric_limits<float>::infinity();

// Builds a graph from a seed. The same seed gives the same graph and the same data.
class Sample {
 public:
  explicit Sample(unsigned seed) : random_(seed) {}

  int64_t number(int64_t low, int64_t high);
  int64_t one_of(std::initializer_list<int64_t> choices);
  bool chance(double probability);
  float real(float low, float high);
  Quant quant();  // For uint8.

  // Floats lie within `magnitude`. Codes cover their range, and a quarter of them are at its ends.
  Bytes data(const TensorType& type, float magnitude = 1);
  Value input(const TensorType& type, float magnitude = 1) { return input(type, data(type, magnitude)); }
  Value input(const TensorType& type, Bytes bytes);
  Value constant(const TensorType& type, float magnitude = 1) {
    return graph.constant(type, data(type, magnitude));
  }
  // A float32 or a quantized uint8 input.
  Value activations(const Shape& shape, bool codes);
  // Weights of this shape for `x`, with scales that keep most results off the ends of their range.
  Layer layer(Value x, const Shape& weights);

  Graph graph;  // Its states must have initial contents.
  std::vector<Bytes> inputs;

 private:
  std::mt19937 random_;
};

using Build = std::function<Value(Sample&)>;

}  // namespace sprat::test
