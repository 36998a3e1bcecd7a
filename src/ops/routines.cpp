// The routines for layers and activations.
#include <cmath>

#include "base/checked.h"
#include "kernels/cortex_m/streaming.h"
#include "ops/elements.h"
#include "ops/ops.h"
#include "ops/routine_table.h"

namespace sprat {
namespace {

cortex_m::Storage storage_for(DType dtype) {
  const std::optional<cortex_m::Storage> storage = storage_with(dtype);
  require(storage.has_value(), "{} cannot hold fixed-point numbers", dtype);
  return *storage;
}

int32_t small(Dim size) { return static_cast<int32_t>(size.pinned()); }

cortex_m::FixedFactor kernel_factor(const Q31& factor) {
  return cortex_m::factor_of(static_cast<int32_t>(factor.multiplier), static_cast<int32_t>(factor.shift));
}

// Each entry is raised by half of what the straight lines beside it fall short of the curve.
Value sigmoid_table(Graph& graph) {
  const auto curve = [](int i) { return 65536 / (1 + std::exp(-i / 24.0)); };
  std::vector<uint16_t> entries(256, UINT16_MAX);
  for (int i = 0; i < 255; ++i)
    entries[i] =
        static_cast<uint16_t>(std::round(curve(i) + (2 * curve(i) - curve(i - 1) - curve(i + 1)) / 16));
  return graph.constant({256}, entries);
}

// For codes whose step is 2^exponent.
cortex_m::Stretch exact_stretch(int exponent) {
  require(exponent >= -42 && exponent <= 0, "a step of 2^{} is out of range", exponent);
  return {3 << std::max(exponent + 12, 0), std::max(-12 - exponent, 0)};
}

// What the sums of `weights` [outputs, depth] start from, so that they may take codes with their zero point.
Value starting_sums(Value bias, Value weights, int32_t zero_point, DType dtype) {
  const Value totals = ops::reduce_axes(Reduce::sum, ops::cast(weights, dtype), {1}, false);
  const Value correction = ops::binary(Binary::multiply, totals, -zero_point);
  return bias ? ops::binary(Binary::add, ops::cast(bias, dtype), correction) : correction;
}

Axis kernel_axis(const Window& window, Dim extent) {
  return {small(extent),          small(window_positions(window, extent)),
          small(window.size),     small(window.stride),
          small(window.dilation), small(window.pad_before)};
}

bool is_byte_history(Value history) {
  require(history.rank() == 3 && (history.dtype() == DType::int8 || history.dtype() == DType::int16),
          "an SVDF layer cannot keep {} of shape {}", history.dtype(), history.dims());
  return history.dtype() == DType::int8;
}

}  // namespace

std::optional<cortex_m::Storage> storage_with(DType dtype) {
  using enum DType;
  constexpr DType dtypes[] = {int8, uint8, int16, uint16, int32, float32};
  const auto* found = std::ranges::find(dtypes, dtype);
  return found == std::end(dtypes) ? std::nullopt
                                   : std::optional(static_cast<cortex_m::Storage>(found - dtypes));
}

Q31 to_q31(double factor) {
  if (!(factor > 0) || std::isinf(factor)) return {};
  int shift = 0;
  Q31 result = {std::llround(std::ldexp(std::frexp(factor, &shift), 31)), shift};
  if (result.multiplier > INT32_MAX) result = {result.multiplier / 2, result.shift + 1};
  return result.shift < -31 ? Q31() : result;
}

namespace ops {

Value rescale(Value x, Value terms, DType dtype, const Quant& quant, const Bounds& bounds) {
  const Dim channels = terms.elements() == 3 || x.rank() == 0 ? 1 : x.dims().back();
  require_operand("the factors", terms, DType::int32, Dims{3, channels});
  require_bounds(bounds);
  const CodeRange range = code_bounds(bounds, {dtype, {}, quant});
  const cortex_m::RescaleParams params = {
      {},       storage_for(x.dtype()), storage_for(dtype), small(channels), quant.zero_point, range.min,
      range.max};
  return add_routine(RoutineId::rescale, {x, terms}, {dtype, x.dims(), quant}, params);
}

Value rescale(Value x, int64_t offset, Q31 factor, DType dtype, const Quant& quant, const Bounds& bounds) {
  const std::vector<int32_t> terms = {small(offset), small(factor.multiplier), small(factor.shift)};
  return rescale(x, x.graph().constant({3, 1}, terms), dtype, quant, bounds);
}

bool is_rescale(Value node) { return node.is(routine_with(RoutineId::rescale).op); }

CodeRange rescaled_range(Value node) {
  cortex_m::RescaleParams params;
  std::memcpy(&params, routine_params(node).data(), sizeof params);
  return {params.min_code, params.max_code};
}

Value sum_codes(Value x) {
  const Dims& shape = x.dims();
  require(x.rank() == 3 && !is_float(x.dtype()), "{} of shape {} is no stack of codes", x.dtype(), shape);
  return add_routine(RoutineId::sum_codes, {x}, {DType::int32, {shape[0], shape[2]}},
                     cortex_m::SumParams{{}, storage_for(x.dtype()), small(shape[1])});
}

Value softmax_q31(Value x, const std::vector<int32_t>& exponentials, DType dtype) {
  require_operand("the input", x, DType::int8);
  require(dtype == DType::int8 || dtype == DType::int16, "a softmax of codes cannot give {}", dtype);
  const Quant quant = {std::ldexp(1.0F, -bit_width(dtype)), code_range(dtype).min};
  return add_routine(RoutineId::softmax_q31,
                     {x, x.graph().constant({std::ssize(exponentials)}, exponentials)},
                     {dtype, x.dims(), quant},
                     cortex_m::SoftmaxParams{{}, storage_for(dtype), small(std::ssize(exponentials))});
}

Value squash_q15(Value x, bool is_tanh) {
  require_operand("the input", x, DType::int16);
  const float scale = x.quant().scale;
  require(scale > 0 && scale < 2 && x.quant().zero_point == 0,
          "16-bit codes cannot have scale {} and zero point {}", scale, x.quant().zero_point);
  const double exponent = std::round(std::log2(scale));
  cortex_m::Stretch stretch = {};
  if (std::fabs(std::log2(scale) - exponent) < 1e-3 && (exponent == -12 || (is_tanh && exponent == -11))) {
    stretch = exact_stretch(static_cast<int>(exponent));
  } else {
    double multiplier = scale * 3.0 * 4096;
    for (; multiplier <= INT16_MAX / 2.0 && stretch.shift <= 30; ++stretch.shift) multiplier *= 2;
    stretch.multiplier = static_cast<int32_t>(multiplier);
  }
  return add_routine(RoutineId::squash_q15, {x, sigmoid_table(x.graph())},
                     {DType::int16, x.dims(), {0x1p-15F, 0}},
                     cortex_m::SquashParams{{}, stretch, is_tanh ? 1 : 0});
}

Value conv_q15(Value x, const Layer& layer, ConvAttrs attrs) {
  require_operand("the input", x, DType::int16);
  require_operand("the weights", layer.weights, DType::int8);
  const Dims& input = x.dims();
  const Dims& weights = layer.weights.dims();
  require(input.rank() == 4 && weights.rank() == 4 && attrs.groups > 0 && weights[0] % attrs.groups == 0 &&
              weights[3] * attrs.groups == input[3] && layer.bias.elements() == weights[0],
          "weights {} in {} groups, and a bias {}, do not fit the input {}", weights, attrs.groups,
          layer.bias.dims(), input);
  require(x.quant().zero_point == 0 && layer.result_quant.zero_point == 0,
          "16-bit codes cannot have a zero point");
  require_operand("the factors", layer.scales, DType::int32, Dims{weights[0], 2});
  attrs.rows.size = weights[1].pinned();
  attrs.columns.size = weights[2].pinned();
  const CodeRange range = code_bounds(attrs.bounds, {DType::int16, {}, layer.result_quant});
  const cortex_m::WideConvParams params = {{},
                                           kernel_axis(attrs.rows, input[1]),
                                           kernel_axis(attrs.columns, input[2]),
                                           small(weights[0]),
                                           small(attrs.groups),
                                           layer.bias.dtype() == DType::int64 ? 1 : 0,
                                           range.min,
                                           range.max};
  return add_routine(
      RoutineId::conv_q15, {x, layer.weights, cast(layer.bias, DType::int64), layer.scales},
      {DType::int16, {input[0], params.rows.output, params.columns.output, weights[0]}, layer.result_quant},
      params, weights.product(1, 4).pinned());
}

FixedRecurrence lstm_q15(Value x, const FixedLstm& layer) {
  const DType dtype = x.dtype();
  require(x.rank() == 3 && layer.output.rank() == 2 && (dtype == DType::int8 || dtype == DType::int16),
          "an LSTM cannot take {} of shape {} with a state of shape {}", dtype, x.dims(),
          layer.output.dims());
  const Dim steps = x.dims()[0];
  const int32_t batch = small(x.dims()[1]);
  const int32_t size = small(layer.output.dims()[1]);
  const int64_t memory_rows = 16 / bit_width(dtype);
  const Dim rows = Dim(size) * 4;
  require_operand("the input's weights", layer.input_weights, DType::int8, Dims{rows, x.dims()[2]});
  require_operand("the recurrent weights", layer.output_weights, DType::int8, Dims{rows, size});
  require_operand("the last output", layer.output, dtype, Dims{batch, size});
  require_operand("the memory", layer.memory, dtype, Dims{memory_rows, batch, size});
  require(layer.bias.dims() == Dims{rows}, "the biases must have shape {}, not {}", rows, layer.bias.dims());
  require(layer.memory_exponent >= (layer.follows_litert ? -15 : -29) && layer.memory_exponent <= -3,
          "the memory's step of 2^{} is out of range", layer.memory_exponent);

  const Quant quant = layer.output.quant();
  cortex_m::LstmParams params = {
      .batch = batch,
      .size = size,
      .to_output =
          kernel_factor(to_q31(layer.follows_litert ? 0x1p-30F / quant.scale : 0x1p-30 / quant.scale)),
      .memory_bits = -layer.memory_exponent,
      .memory_stretch = exact_stretch(layer.memory_exponent),
      .memory_min = INT16_MIN,
      .memory_max = INT16_MAX,
      .zero_point = quant.zero_point};
  std::ranges::transform(layer.from_input, params.from_input, kernel_factor);
  std::ranges::transform(layer.from_output, params.from_output, kernel_factor);
  if (layer.memory_clip > 0) {
    params.memory_max = saturate<int16_t>(std::ldexp(layer.memory_clip, -layer.memory_exponent));
    params.memory_min = -params.memory_max;
  }
  const DType sums = dtype == DType::int8 ? DType::int32 : DType::int64;
  const Value starts = concat({starting_sums(layer.bias, layer.input_weights, x.quant().zero_point, sums),
                               starting_sums({}, layer.output_weights, quant.zero_point, sums)},
                              0);
  const RoutineId for_bytes = layer.follows_litert ? RoutineId::lstm_litert : RoutineId::lstm_i8;
  const Value all = add_routine(dtype == DType::int8 ? for_bytes : RoutineId::lstm_i16,
                                {x, layer.input_weights, layer.output_weights, starts, layer.output,
                                 layer.memory, sigmoid_table(x.graph())},
                                {dtype, {steps + memory_rows, batch, size}, quant}, params,
                                4 * (x.dims()[2].pinned() + size));
  return {slice_axis(all, 0, memory_rows, steps), retag(slice_axis(all, 0, 0, memory_rows), {})};
}

Value svdf_advance(Value x, Value weights, Q31 factor, Value history) {
  const RoutineId id = is_byte_history(history) ? RoutineId::svdf_advance_i8 : RoutineId::svdf_advance_i16;
  const Dims& shape = history.dims();
  require(x.rank() == 2, "an SVDF layer takes [batch, inputs], not {}", x.dims());
  require_operand("the input", x, DType::int8, Dims{shape[0], x.dims()[1]});
  require_operand("the features' weights", weights, DType::int8, Dims{shape[1], x.dims()[1]});
  const cortex_m::SvdfParams params = {{}, small(shape[1]),       small(shape[2]),
                                       1,  kernel_factor(factor), history.quant().zero_point};
  return add_routine(id,
                     {x, weights, starting_sums({}, weights, x.quant().zero_point, DType::int32), history},
                     history.open_type(), params, x.dims()[1].pinned() / std::max(params.length, 1));
}

Value svdf_weigh(Value history, Value weights, Value bias, Q31 factor, const Quant& result) {
  const RoutineId id = is_byte_history(history) ? RoutineId::svdf_weigh_i8 : RoutineId::svdf_weigh_i16;
  const Dims& shape = history.dims();
  const Dim outputs = bias.elements();
  require(outputs > 0 && shape[1] % outputs == 0, "{} filters do not make {} outputs", shape[1], outputs);
  require_operand("the history's weights", weights, history.dtype(), Dims{shape[1], shape[2]});
  require_operand("the bias", bias, DType::int32, Dims{outputs});
  const Value rows = reshape(weights, {outputs, weights.elements() / outputs});
  const cortex_m::SvdfParams params = {{},
                                       small(shape[1]),
                                       small(shape[2]),
                                       small(shape[1] / outputs),
                                       kernel_factor(factor),
                                       result.zero_point};
  return add_routine(id,
                     {history, weights, starting_sums(bias, rows, history.quant().zero_point, DType::int32)},
                     {DType::int8, {shape[0], outputs}, result}, params, rows.dims()[1].pinned());
}

}  // namespace ops
}  // namespace sprat
