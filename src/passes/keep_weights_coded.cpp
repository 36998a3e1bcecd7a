// A float linear layer whose weights are stored as codes gets them in one spelling, which a kernel reads
// without widening them ahead: `dequantize_axis` of int8 [outputs, inputs] by scales [outputs, groups].
// So does a recurrent layer that quantizes its state, whose codes are int16.
#include "ops/recurrent.h"
#include "passes/coded_weights.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace sprat::passes {

bool keep_weights_coded(Graph& graph) {
  return rewrite(graph, [](Value node) {
    const bool recurs = node.is(ops::recurrent_op) && node.attrs<RecurrentAttrs>().quantizes_state != 0;
    if ((!recurs && !node.is(ops::linear_op)) || node.input(1).dtype() != DType::float32) return Value();
    const std::optional<CodedWeights> weights = coded_weights(node.input(1));
    if (!weights || !(recurs ? sums_fit_32_bits(weights->codes) : weights->codes.dtype() == DType::int8))
      return Value();
    const Value codes = recurs ? ops::cast(weights->codes, DType::int16) : weights->codes;
    std::vector<Value> operands = node->inputs;
    operands[1] = ops::dequantize_axis(codes, weights->scales_of_each_output(), {});
    return rebuild(node, std::move(operands), node.open_type());
  });
}

}  // namespace sprat::passes
