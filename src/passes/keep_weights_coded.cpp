// A float linear layer whose weights are stored as codes gets them in one spelling, which a kernel reads
// without widening them ahead: `dequantize_axis` of int8 [outputs, inputs] by scales [outputs, groups].
// So does a recurrent layer that quantizes its state, whose codes are int16. Four-bit codes stay so, with a
// zero point of 8.
#include "ops/recurrent.h"
#include "passes/coded_weights.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace sprat::passes {
namespace {

bool has_whole_words_of_nibbles(Value weights) {
  return weights.is_constant() && weights.is(ops::dequantize_axis_op) && weights->inputs.size() == 3 &&
         weights.input(0).dtype() == DType::uint4 && !weights.is_empty() &&
         weights.input(1).shape()[0] == weights.shape()[0] &&
         weights.shape()[1] / weights.input(1).shape()[1] % 8 == 0;
}

Value with_zero_points_of_8(Value node) {
  const Value weights = node.input(1);
  if (scalar_of(weights.input(2)) == 8.0) return {};
  const Value x = node.input(0);
  return ops::binary(
      Binary::add, ops::nibble_linear(x, weights.input(0), weights.input(1), {}, node.input(2), false),
      ops::zero_point_terms(x, weights.input(1), weights.input(2)), node.attrs<ConvAttrs>().bounds);
}

}  // namespace

bool keep_weights_coded(Graph& graph) {
  return rewrite(graph, [](Value node) {
    const bool recurs = node.is(ops::recurrent_op) && node.attrs<RecurrentAttrs>().quantizes_state != 0;
    if ((!recurs && !node.is(ops::linear_op)) || node.input(1).dtype() != DType::float32) return Value();
    if (!recurs && has_whole_words_of_nibbles(node.input(1))) return with_zero_points_of_8(node);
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
