// A linear layer with quantized weights, whose input is quantized by its own range and dequantized again,
// becomes `dynamic_linear`. That takes the range of each row even where the file takes one for the whole
// tensor, as ExecuTorch does when it delegates the same model to XNNPACK. It rounds less, but not the same.
#include "passes/coded_weights.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace sprat::passes {
namespace {

constexpr const char* pass = "use_dynamic_layers";

// Whether `chosen` is the scale or zero point that `choose_quant` finds for whole rows of x, as int8.
bool is_chosen_for(Value chosen, Value x, int64_t width) {
  chosen = under_reshape(chosen);
  if (!chosen.is(ops::choose_quant_op)) return false;
  const auto& attrs = chosen.attrs<ChooseQuantAttrs>();
  return attrs.max - attrs.min >= 254 && attrs.max - attrs.min <= 255 &&
         chosen.input(0).shape().back() % width == 0 && under_reshape(chosen.input(0)) == under_reshape(x);
}

// The value from before its round trip through codes, or none.
Value before_round_trip(Value value) {
  const int64_t width = value.shape().back();
  const Value reals = under_reshape(value);
  if (!reals.is(ops::dequantize_axis_op) || reals->inputs.size() != 3) return {};
  const Value codes = under_reshape(reals.input(0));
  if (!codes.is(ops::quantize_axis_op) || codes->inputs.size() != 3) return {};
  for (const size_t i : {1, 2}) {
    if (under_reshape(codes.input(i)) != under_reshape(reals.input(i))) return {};
    if (!is_chosen_for(codes.input(i), codes.input(0), width)) return {};
  }
  return ops::reshape(codes.input(0), value.shape());
}

Value make_dynamic(Value node) {
  if (!node.is(ops::linear_op) || node->inputs.size() != 3 || node.input(0).type().elements() == 0) return {};
  const Value x = before_round_trip(node.input(0));
  if (!x) return {};
  const std::optional<CodedWeights> weights = coded_weights(node.input(1));
  if (!weights || weights->codes.dtype() != DType::int8) {
    return decline(pass, node, "its weights are not symmetric codes with scales for each output");
  }
  node.graph().continue_layer(node);
  const Value scales = ops::broadcast_to(weights->scales, {node.shape().back(), weights->scales.shape()[1]});
  return ops::dynamic_linear(x, weights->codes, scales, node.input(2), node.attrs<ConvAttrs>().bounds);
}

}  // namespace

bool use_dynamic_layers(Graph& graph) { return rewrite(graph, make_dynamic); }

}  // namespace sprat::passes
