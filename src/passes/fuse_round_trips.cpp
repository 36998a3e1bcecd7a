// The layers of a model with 16-bit activations are computed in floats. So each quantize has its dequantize
// right behind it, and as one node they round the floats where they lie.
#include "ops/fake_quantize.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace sprat::passes {

bool fuse_round_trips(Graph& graph) {
  return rewrite(graph, [](Value node) {
    if (!node.is(ops::dequantize_op)) return Value();
    const Value codes = under_reshape(node.input(0));
    if (!codes.is(ops::quantize_op) || bit_width(codes.dtype()) != 16) return Value();
    return ops::reshape(ops::fake_quantize(codes), node.dims());
  });
}

}  // namespace sprat::passes
