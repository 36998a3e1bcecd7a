// A linear layer with quantized weights, whose input is quantized by its own range and dequantized again,
// becomes `dynamic_linear`. That takes the range of each row even where the file takes one for the whole
// tensor, as ExecuTorch does when it delegates the same model to XNNPACK. It rounds less, but not the same.
//
// In ONNX and TorchScript the graph computes one step and zero point, and these are kept.
#include <utility>

#include "passes/coded_weights.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace sprat::passes {
namespace {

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

// (codes - zero_point) * step, where both are single numbers that are known only when running.
struct RunTimeCodes {
  Value steps;  // The codes, dequantized with a scale of 1.
  Value zero_point;
  Value step;  // May be none, for 1.
};

bool is_by_number(Value node, Binary kind) {
  return is_binary(node, kind) && node.input(1).type().elements() == 1;
}

Value number_of(Value node) { return ops::reshape(node.input(1), {}); }

std::optional<RunTimeCodes> run_time_codes(Value value) {
  Value x = under_reshape(value);
  Value step;
  if (is_by_number(x, Binary::multiply)) {
    step = number_of(x);
    x = under_reshape(x.input(0));
  }
  if (!is_by_number(x, Binary::subtract) || x.input(1).is_constant()) return std::nullopt;
  const Value steps = under_reshape(x.input(0));
  if (!steps.is(ops::dequantize_op) || !is_8_bit(steps.input(0).dtype()) ||
      steps.input(0).quant() != Quant{1, 0})
    return std::nullopt;
  return RunTimeCodes{ops::reshape(steps, value.shape()), number_of(x), step};
}

// The x of uint8 codes that are quantize(round(x / step) + zero_point), or none.
Value reals_behind(const RunTimeCodes& coded) {
  const auto is_same = [](Value a, Value b) { return b && under_reshape(a) == under_reshape(b); };
  const Value codes = under_reshape(under_reshape(coded.steps).input(0));
  if (!codes.is(ops::quantize_op) || codes.dtype() != DType::uint8 || codes.attrs<QuantizeAttrs>().min != 0 ||
      codes.attrs<QuantizeAttrs>().max != UINT8_MAX) {
    return {};
  }
  const Value sum = under_reshape(codes.input(0));
  if (!is_by_number(sum, Binary::add) || !is_same(sum.input(1), coded.zero_point)) return {};
  // The kernel needs a zero point that is a code.
  const Value zero_point = under_reshape(sum.input(1));
  if (!zero_point.is(ops::cast_op) || zero_point.input(0).dtype() != DType::uint8) return {};
  const Value rounded = under_reshape(sum.input(0));
  if (!is_unary(rounded, Unary::round)) return {};
  const Value ratio = under_reshape(rounded.input(0));
  if (!is_by_number(ratio, Binary::divide) || !is_same(ratio.input(1), coded.step)) return {};
  return ops::reshape(ratio.input(0), coded.steps.shape());
}

// What the layer gives, without its bias, for an input of ones. Only padding makes it differ from place to
// place.
Value response_to_ones(Value layer) {
  const Value weights = layer.input(1);
  const int64_t outputs = weights.shape()[0];
  ConvAttrs attrs = layer.attrs<ConvAttrs>();
  if (attrs.rows.pad_before + attrs.rows.pad_after + attrs.columns.pad_before + attrs.columns.pad_after == 0)
    return ops::reshape(ops::reduce(Reduce::sum, weights, 1, weights.rank()), {outputs});
  const Shape& image = layer.input(0).shape();
  return ops::conv(ops::full(layer.graph(), {DType::float32, {1, image[1], image[2], 1}}, 1),
                   {ops::reduce(Reduce::sum, weights, 3, 4)}, {attrs.rows, attrs.columns});
}

// Any other layer works on the codes as they are, which `use_integers` makes integer work, and the zero point
// and the step come afterwards.
Value on_run_time_codes(Value node) {
  if (!is_layer(node) || node->inputs.size() != 3 || node.input(0).type().elements() == 0) return {};
  const std::optional<RunTimeCodes> coded = run_time_codes(node.input(0));
  const std::optional<CodedWeights> weights = coded ? coded_weights(node.input(1)) : std::nullopt;
  if (!weights) return {};
  ConvAttrs attrs = node.attrs<ConvAttrs>();
  const Bounds bounds = std::exchange(attrs.bounds, {});
  if (const Value x = reals_behind(*coded);
      x && node.is(ops::linear_op) && weights->codes.dtype() == DType::int8) {
    const Value by_rows =
        ops::dynamic_linear(x, weights->codes, weights->scales_of_each_output(), node.input(2), bounds);
    std::vector<Value> operands = by_rows->inputs;
    operands.insert(operands.end(), {coded->step, coded->zero_point});
    return rebuild(by_rows, std::move(operands), by_rows.type());
  }
  const Layer unbiased = {node.input(1)};
  const Value sums =
      node.is(ops::conv_op) ? ops::conv(coded->steps, unbiased, attrs) : ops::linear(coded->steps, unbiased);
  Value y = ops::binary(Binary::subtract, sums,
                        ops::binary(Binary::multiply, response_to_ones(node), coded->zero_point));
  if (coded->step) y = ops::binary(Binary::multiply, y, coded->step);
  return ops::binary(Binary::add, y, node.input(2), bounds);
}

Value make_dynamic(Value node) {
  if (const Value layer = on_run_time_codes(node)) return layer;
  if (!node.is(ops::linear_op) || node->inputs.size() != 3 || node.input(0).type().elements() == 0) return {};
  const Value x = before_round_trip(node.input(0));
  if (!x) return {};
  const std::optional<CodedWeights> weights = coded_weights(node.input(1));
  if (!weights || weights->codes.dtype() != DType::int8) {
    return decline("use_dynamic_layers", node,
                   "its weights are not symmetric codes with scales for each output");
  }
  node.graph().continue_layer(node);
  return ops::dynamic_linear(x, weights->codes, weights->scales_of_each_output(), node.input(2),
                             node.attrs<ConvAttrs>().bounds);
}

}  // namespace

bool use_dynamic_layers(Graph& graph) { return rewrite(graph, make_dynamic); }

}  // namespace sprat::passes
