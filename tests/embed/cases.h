// Seeded graphs for the microcontroller kernels. The host and the emulated cores run the same ones.
#pragma once

#include "emit/firmware/plan/plan.h"
#include "ops/graph_tools.h"

namespace sprat::testing {

// Adds cases to one graph, each with inputs and an output of its own.
class Cases {
 public:
  using Family = Value (Cases::*)();
  struct NamedFamily {
    const char* name;
    Family build;
  };
  static std::span<const NamedFamily> families();

  explicit Cases(uint32_t seed) : random_(seed) {}

  // In turn int8 with each rounding rule, and float.
  void add(Family family, int turn);
  // The inputs at their places, and garbage everywhere else.
  Buffer filled_arena(const firmware::Plan& plan);

  Value dense();
  Value depthwise();
  Value linear();
  Value pool();
  Value reduction();
  Value arithmetic();
  Value conversion();
  Value layout();
  Value float_function();
  Value network();

  Graph graph;
  std::vector<Bytes> inputs;

 private:
  Value input(const TensorType& type, double limit = 1);
  Value activations(const Shape& shape);
  Value image(int64_t channels);
  Quant quant();
  Bounds bounds();
  Window window(int64_t extent, int64_t largest);
  Q31 factor(int64_t shift);
  Layer layer(const Shape& weights);
  Value conv(Value x, int64_t outputs, int64_t groups, Window rows, Window columns);
  Value combine(Value a, Value b);

  Random random_;
  bool codes_ = true;
  Rounding rounding_ = Rounding::half_even;
};

}  // namespace sprat::testing
