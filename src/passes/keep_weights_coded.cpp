// A float linear layer whose weights are stored as codes gets them in one spelling, which a kernel reads
// without widening them ahead: `dequantize_axis` of int8 [outputs, inputs] by scales [outputs, groups].
#include "passes/coded_weights.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace sprat::passes {

bool keep_weights_coded(Graph& graph) {
  return rewrite(graph, [](Value node) {
    if (!node.is(ops::linear_op) || node.input(1).dtype() != DType::float32) return Value();
    const std::optional<CodedWeights> weights = coded_weights(node.input(1));
    if (!weights || weights->codes.dtype() != DType::int8) return Value();
    std::vector<Value> operands = node->inputs;
    operands[1] = ops::dequantize_axis(weights->codes, weights->scales_of_each_output(), {});
    return rebuild(node, std::move(operands), node.type());
  });
}

}  // namespace sprat::passes
