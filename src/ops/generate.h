// Tensors made from nothing. They are constants, computed only when needed.
#pragma once

#include "graph/graph.h"
#include "ops/scalar.h"

namespace sprat {

struct IotaAttrs {
  Real start = 0;
  Real step = 1;
};

enum class Distribution : int64_t { uniform, normal };

struct RandomAttrs {
  Distribution distribution = Distribution::uniform;
  int64_t stream = 0;
};

// A seed that the model gives, and the name of the operator whose generator it starts.
struct RandomSeed {
  int64_t value = 0;
  std::string owner;
};

namespace ops {

extern const Op iota_op;
extern const Op random_op;

// Every element is `value`, converted as `cast` does. The type may have a Quant; `value` is then the code.
Value full(Graph& graph, const OpenType& type, Scalar value);
// [count] elements: start + i * step. That is exact if the dtype and both numbers are integers.
Value iota(Graph& graph, DType dtype, Dim count, Scalar start = 0, Scalar step = 1);

// Floats, uniform in [0, 1) or standard normal. They are a function of `counter`, one int64, and of `stream`.
Value random(Value counter, DType dtype, const Dims& shape, const RandomAttrs& attrs);
// The next numbers of a generator that the session keeps. With a seed, every session draws the same
// sequence; without one, each draws its own.
Value draw(Graph& graph, Distribution distribution, DType dtype, const Dims& shape,
           const std::optional<RandomSeed>& seed = {});

}  // namespace ops
}  // namespace sprat
