// A linear layer with quantized weights, whose input is quantized by its own range and dequantized again,
// becomes `dynamic_linear`. That finds the range of each row itself. Where the file takes one range for the
// whole tensor, the graph computes that step and zero point, and the layer is given them.
#include <utility>

#include "passes/coded_weights.h"
#include "passes/passes.h"
#include "passes/rewrite.h"
#include "passes/run_time_codes.h"

namespace sprat::passes {
namespace {

// A value from before its round trip through int8 codes, which `choose_quant` spread over its range.
struct RoundTrip {
  Value reals;
  bool by_rows = false;  // Otherwise the tensor has one range.
};

std::optional<RoundTrip> round_trip_of(Value value) {
  const Value reals = under_reshape(value);
  if (!reals.is(ops::dequantize_axis_op) || reals->inputs.size() != 3) return std::nullopt;
  const Value codes = under_reshape(reals.input(0));
  if (!codes.is(ops::quantize_axis_op) || codes->inputs.size() != 3) return std::nullopt;
  const Value x = codes.input(0);
  const Dim ranges = codes.input(1).elements();
  const auto has_a_pair_a_row = [&](Value node) {
    return node.rank() > 0 && node.dims().back() == value.dims().back() &&
           node.input(1).dims() == with_dim(node.dims(), node.rank() - 1, 1);
  };
  const bool by_rows = has_a_pair_a_row(codes) && has_a_pair_a_row(reals);
  if (!by_rows && ranges != 1) return std::nullopt;
  const auto& clamp = codes.attrs<QuantizeAttrs>();
  for (const size_t i : {1, 2}) {
    const Value chosen = under_reshape(codes.input(i));
    if (chosen != under_reshape(reals.input(i)) || !chosen.is(ops::choose_quant_op) ||
        under_reshape(chosen.input(0)) != under_reshape(x)) {
      return std::nullopt;
    }
    const auto& attrs = chosen.attrs<ChooseQuantAttrs>();
    if (attrs.max - attrs.min != UINT8_MAX || clamp.min != attrs.min || clamp.max != attrs.max)
      return std::nullopt;
  }
  return RoundTrip{ops::reshape(x, value.dims()), by_rows};
}

// The layer with one step and one uint8 zero point for all its rows.
Value with_one_range(Value layer, Value step, Value zero_point) {
  std::vector<Value> operands = layer->inputs;
  operands.insert(operands.end(), {step, zero_point});
  return rebuild(layer, std::move(operands), layer.open_type());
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
  return ops::reshape(ratio.input(0), coded.steps.dims());
}

// What the layer gives with these weights, and without its bias, for an input of ones. Only padding makes it
// differ from place to place.
Value response_to_ones(Value layer, Value weights) {
  const int64_t outputs = weights.shape()[0];
  ConvAttrs attrs = layer.attrs<ConvAttrs>();
  if (attrs.rows.pad_before + attrs.rows.pad_after + attrs.columns.pad_before + attrs.columns.pad_after == 0)
    return ops::reshape(ops::reduce(Reduce::sum, weights, 1, weights.rank()), {outputs});
  const Dims& image = layer.input(0).dims();
  return ops::conv(ops::full(layer.graph(), {DType::float32, {1, image[1], image[2], 1}}, 1),
                   {ops::reduce(Reduce::sum, weights, 3, 4)}, {attrs.rows, attrs.columns});
}

// Any other layer sums the codes as they are, in integers. The zero point is taken off while the sums are
// still whole numbers, so an input of zeros gives exactly the bias. The scales come last.
Value on_run_time_codes(Value node) {
  if (!is_layer(node) || node->inputs.size() != 3 || node.input(0).is_empty()) return {};
  const std::optional<RunTimeCodes> coded = run_time_codes(node.input(0));
  const std::optional<CodedWeights> weights = coded ? coded_weights(node.input(1)) : std::nullopt;
  if (!weights) return {};
  ConvAttrs attrs = node.attrs<ConvAttrs>();
  const Bounds bounds = std::exchange(attrs.bounds, {});
  if (const Value x = reals_behind(*coded);
      x && node.is(ops::linear_op) && weights->codes.dtype() == DType::int8) {
    const Value by_rows =
        ops::dynamic_linear(x, weights->codes, weights->scales_of_each_output(), node.input(2), bounds);
    return with_one_range(by_rows, coded->step, coded->zero_point);
  }
  const Shape& filters = weights->codes.shape();
  if (weights->scales.dims()[1] != 1 || !sums_fit_32_bits(weights->codes)) return {};
  const Value codes = ops::reshape(under_reshape(coded->steps).input(0), coded->steps.dims());
  const Layer unscaled = {.weights = weights->codes, .scales = node.graph().scalar(1.0F)};
  const Value sums = node.is(ops::conv_op) ? ops::conv(codes, unscaled, attrs) : ops::linear(codes, unscaled);
  const Value ones = response_to_ones(node, ops::cast(weights->codes, DType::float32));
  Value y = ops::binary(Binary::subtract, sums, ops::binary(Binary::multiply, ones, coded->zero_point));
  const Value scales = ops::reshape(weights->scales_of_each_output(), {filters[0]});
  y = ops::binary(Binary::multiply, y,
                  coded->step ? ops::binary(Binary::multiply, scales, coded->step) : scales);
  return ops::binary(Binary::add, y, node.input(2), bounds);
}

Value make_dynamic(Value node) {
  if (const Value layer = on_run_time_codes(node)) return layer;
  if (!node.is(ops::linear_op) || node->inputs.size() != 3 || node.input(0).is_empty()) return {};
  const std::optional<RoundTrip> trip = round_trip_of(node.input(0));
  if (!trip) return {};
  const std::optional<CodedWeights> weights = coded_weights(node.input(1));
  if (!weights || weights->codes.dtype() != DType::int8) {
    return decline("use_dynamic_layers", node,
                   "its weights are not symmetric codes with scales for each output");
  }
  node.graph().continue_layer(node);
  const Value layer = ops::dynamic_linear(trip->reals, weights->codes, weights->scales_of_each_output(),
                                          node.input(2), node.attrs<ConvAttrs>().bounds);
  if (trip->by_rows) return layer;
  // The two extremes have the tensor's range, and tuned kernels find them.
  const Value all = ops::reshape(trip->reals, {trip->reals.elements()});
  const Value extremes =
      ops::concat({ops::reduce(Reduce::min, all, 0, 1), ops::reduce(Reduce::max, all, 0, 1)}, 0);
  const ChosenQuant chosen = ops::choose_quant(extremes, INT8_MIN, INT8_MAX);
  const Value zero_point = ops::binary(Binary::add, ops::cast(chosen.zero_points, DType::float32), 128);
  return with_one_range(layer, ops::reshape(chosen.scales, {}), ops::reshape(zero_point, {}));
}

}  // namespace

bool use_dynamic_layers(Graph& graph) { return rewrite(graph, make_dynamic); }

}  // namespace sprat::passes
