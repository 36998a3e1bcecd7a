// A host's layer kernels round in float. So a layer that rounds in fixed point becomes one that gives its
// sums, and a `rescale`. The planner chains the two, and the sums never leave the cache.
#include <algorithm>

#include "ops/routines.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace sprat::passes {
namespace {

// These have a kernel of their own.
bool is_depthwise(Value layer) {
  const Dims& weights = layer.input(1).dims();
  return layer.is(ops::conv_op) && weights[3] == 1 && weights[0] == layer.attrs<ConvAttrs>().groups;
}

Value split_layer(Value node) {
  if (!is_layer(node) || !holds_codes(node) || node.attrs<ConvAttrs>().rounding != Rounding::q31 ||
      node.input(1).dtype() != DType::int8 || is_depthwise(node) ||
      !std::all_of(node->inputs.begin() + 1, node->inputs.end(), std::mem_fn(&Value::is_constant))) {
    return {};
  }
  ConvAttrs attrs = node.attrs<ConvAttrs>();
  const Bounds bounds = std::exchange(attrs.bounds, {});
  attrs.rounding = Rounding::half_even;
  const Value x = node.input(0);
  const Layer layer = {
      .weights = node.input(1), .scales = node.graph().scalar(1.0F), .result_dtype = DType::int32};
  const Value sums = node.is(ops::conv_op) ? ops::conv(x, layer, attrs) : ops::linear(x, layer);
  const Value terms =
      ops::concat({ops::with_rank(node.input(2), 2), ops::transpose(node.input(3), {1, 0})}, 0);
  return ops::rescale(sums, terms, node.dtype(), node.quant(), bounds);
}

}  // namespace

bool split_fixed_point(Graph& graph) { return rewrite(graph, split_layer); }

}  // namespace sprat::passes
