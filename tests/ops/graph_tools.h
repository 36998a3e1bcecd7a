// Builds small graphs from seeded numbers, and runs them on the references.
#pragma once

#include <random>
#include <string>
#include <vector>

#include "ops/ops.h"

namespace sprat::testing {

using Numbers = std::vector<double>;

class Random {
 public:
  explicit Random(uint32_t seed) : engine_(seed) {}

  // Both ends included.
  int64_t integer(int64_t min, int64_t max) {
    return min + static_cast<int64_t>(engine_() % (max - min + 1));
  }
  double real(double min, double max) { return min + (max - min) * static_cast<double>(engine_()) / 0x1p32; }
  bool chance(double probability) { return real(0, 1) < probability; }
  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[integer(0, std::ssize(choices) - 1)];
  }
  Shape order(int rank);
  Quant quant(DType dtype);

  // Floats lie in [-limit, limit], and integers anywhere in their type.
  Bytes bytes(const TensorType& type, double limit = 1);
  Value constant(Graph& graph, const TensorType& type, double limit = 1) {
    return graph.constant(type, bytes(type, limit));
  }

 private:
  std::mt19937 engine_;
};

Value constant(Graph& graph, const TensorType& type, const Numbers& numbers);
Numbers numbers_in(const TensorType& type, const Bytes& bytes);
Numbers numbers_of(Value constant);

// The graph's outputs for these inputs.
std::vector<Numbers> run(Graph& graph, const std::vector<Bytes>& inputs);
// The operators that would run, in order, without views: "transpose conv unary".
std::string operators_of(Graph& graph);

// Whether they differ by at most `tolerance` times the largest magnitude, or of 1 if that is less. NaN equals
// NaN.
bool are_close(const Numbers& a, const Numbers& b, double tolerance);

}  // namespace sprat::testing
