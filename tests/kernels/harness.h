// Runs a graph on the tuned kernels of every instruction set, and checks it against the references.
//
// Inputs, outputs, constants and scratch each end at a page that faults, and working memory starts as
// garbage.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <random>
#include <set>

#include "ops/ops.h"
#include "plan/plan.h"

namespace sprat::test {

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

  Graph graph;
  std::vector<Bytes> inputs;

 private:
  std::mt19937 random_;
};

using Build = std::function<Value(Sample&)>;

struct Execution {
  TensorType type;
  Bytes output;
  Plan plan;
};
Execution execute_sample(const Build& build, unsigned seed, const Target& target);

// Every tuned instruction set of this CPU, the portable one too.
std::vector<Target> tuned_targets();

// For `count` seeds and every target, with varying threads and caches: integers must equal the references'
// and floats be within `tolerance` of the largest magnitude. Returns the names of the kernels that ran.
std::set<std::string> expect_matches_reference(const Build& build, unsigned count, float tolerance = 1e-5F);

using Names = std::set<std::string>;

}  // namespace sprat::test
