// A quantize and its dequantize as one node, for codes that nothing computes on. Only the host's passes make
// it.
#pragma once

#include "ops/quantize.h"

namespace sprat {

struct FakeQuantizeAttrs {
  QuantizeAttrs codes;
  Real scale;
  int64_t zero_point;
};

namespace ops {

extern const Op fake_quantize_op;

// `codes` is a `quantize` node.
Value fake_quantize(Value codes);

}  // namespace ops
}  // namespace sprat
