// Convolutions and matrix products, in every way that they are quantized.
#include <functional>

#include "import/lower/layers.h"
#include "import/tflite/operators.h"
#include "ops/routines.h"

namespace sprat::tflite {
namespace {

// One layer, in whichever arithmetic its operands ask for.
struct LayerSpec {
  const NodeView& node;
  Value x;
  size_t bias = 2;  // The weights are input 1.
  ConvAttrs attrs = {};
  Shape order = {};  // Puts the weights' outputs first and their inputs last. Empty if they are so.
  // The extra rows and columns of a transposed convolution.
  std::optional<std::pair<int64_t, int64_t>> transposed = {};

  Value arranged(Value weights) const { return order.rank() == 0 ? weights : ops::transpose(weights, order); }
  bool is_linear() const { return node.stored(1).rank() == 2; }
};

Value apply(const LayerSpec& spec, Value x, const Layer& layer, Rounding rounding = Rounding::half_even) {
  ConvAttrs attrs = spec.attrs;
  attrs.rounding = rounding;
  if (spec.transposed)
    return ops::conv_transpose(x, layer, attrs, spec.transposed->first, spec.transposed->second);
  return spec.is_linear() ? ops::linear(x, layer, attrs.bounds, rounding) : ops::conv(x, layer, attrs);
}

// The weights' scales, if there is one for all or one for each output.
Value scales_of_outputs(const LayerSpec& spec, const Coded& weights) {
  const Value scales = spec.arranged(weights.scales);
  return scales.elements() == scales.dims()[0] ? flattened(scales) : Value();
}

// The bias of a layer on codes counts steps of its sums, whatever scale the file gives it.
Value real_bias(const LayerSpec& spec) {
  const NodeView& node = spec.node;
  if (!node.has(spec.bias)) return {};
  if (is_float(node[spec.bias].dtype())) return flattened(node[spec.bias]);
  const Value scales = node.is_coded(1) ? scales_of_outputs(spec, node.coded(1)) : Value();
  require(scales && spec.x.quant(),
          "an integer bias needs a quantized input, and weights with a scale for each output");
  return flattened(ops::cast(node[spec.bias], DType::float32)) * (scales * spec.x.quant().scale);
}

// Float inputs with quantized weights: LiteRT rounds each row of a matrix, or each image, to int8 codes. It
// takes a 1x1 convolution for a matrix of pixels.
Value hybrid_layer(const LayerSpec& spec) {
  const NodeView& node = spec.node;
  const Coded weights = node.coded(1);
  const TensorSpec& stored = node.spec(1);
  const bool is_symmetric =
      stored.element == Element::int4
          ? stored.zero_points.bytes.find_first_not_of('\0') == std::string_view::npos &&
                (!stored.blocks || stored.blocks->zero_points <= 0)
          : weights.codes.dtype() == DType::int8 && !weights.zero_points;
  const ConvAttrs& attrs = spec.attrs;
  const bool by_rows = spec.is_linear() || (!spec.transposed && spec.order.rank() == 0 && attrs.groups == 1 &&
                                            attrs.rows.size * attrs.columns.size == 1 &&
                                            attrs.rows.stride * attrs.columns.stride == 1);
  if (by_rows && is_symmetric && (stored.blocks || scales_of_outputs(spec, weights))) {
    const Value codes = spec.order.rank() == 0 ? weights.codes : spec.arranged(ops::retag(node[1], {}));
    const Value scales = spec.arranged(weights.scales);
    const auto matrix = [](Value x) { return ops::reshape(x, {x.dims()[0], x.dims().back()}); };
    return ops::dynamic_linear(spec.x, matrix(codes),
                               ops::broadcast_to(matrix(scales), {codes.dims()[0], scales.dims().back()}),
                               real_bias(spec), attrs.bounds);
  }
  const Dims& shape = spec.x.dims();
  const Value rows = by_rows ? spec.x : ops::reshape(spec.x, {shape[0], shape.product(1, shape.rank())});
  return apply(spec, ops::reshape(ops::dynamic_round(rows), shape),
               {spec.arranged(weights.reals()), real_bias(spec)});
}

// [outputs, 2] multipliers and shifts.
Value micro_factors(const LayerSpec& spec, int64_t outputs) {
  const Numbers<float>& scales = spec.node.spec(1).scales;
  const double input_scale = spec.x.quant().scale;
  std::vector<int32_t> pairs;
  for (size_t i = 0; i < scales.size(); ++i) {
    const Q31 factor = to_q31(input_scale * scales[i] / spec.node.result().quant.scale);
    pairs.insert(pairs.end(), {static_cast<int32_t>(factor.multiplier), static_cast<int32_t>(factor.shift)});
  }
  return ops::broadcast_to(spec.node.graph.constant({std::ssize(pairs) / 2, 2}, pairs), {outputs, 2});
}

// x with `stride` - 1 zeros after each place along the axis, and padded or cut for a window of stride 1.
Value spread_along(Value x, int64_t axis, const Window& window, int64_t extra) {
  const Dims none = filled_shape(5, 0);
  const Value spaced =
      ops::pad(with_new_axis(x, axis + 1), none, with_dim(none, axis + 1, window.stride - 1));
  const Dims zeros = filled_shape(4, 0);
  return ops::pad(ops::reshape(spaced, with_dim(x.dims(), axis, x.dims()[axis] * window.stride)),
                  with_dim(zeros, axis, window.size - 1 - window.pad_before),
                  with_dim(zeros, axis, window.size - window.stride - window.pad_after + extra));
}

Value layer_q15(const LayerSpec& spec, Layer layer) {
  const Dim outputs = layer.weights.dims()[0];
  if (!layer.bias)
    layer.bias = ops::full(spec.node.graph,
                           {spec.is_linear() || spec.transposed ? DType::int64 : DType::int32, {outputs}}, 0);
  if (spec.is_linear()) {
    const Dims& shape = spec.x.dims();
    const int last = shape.rank() - 1;
    layer.weights = ops::reshape(layer.weights, {outputs, 1, 1, layer.weights.dims()[1]});
    const Value pixels = ops::reshape(spec.x, {shape.product(0, last), 1, 1, shape.back()});
    return ops::reshape(ops::conv_q15(pixels, layer, spec.attrs), with_dim(shape, last, outputs));
  }
  if (!spec.transposed) return ops::conv_q15(spec.x, layer, spec.attrs);
  const Value spread = spread_along(spread_along(spec.x, 1, spec.attrs.rows, spec.transposed->first), 2,
                                    spec.attrs.columns, spec.transposed->second);
  layer.weights = reversed_along(reversed_along(layer.weights, 1), 2);
  layer.bias = ops::cast(layer.bias, DType::int64);
  return ops::conv_q15(spread, layer, {.bounds = spec.attrs.bounds});
}

// None if no integer layer takes these operands.
Value integer_layer(const LayerSpec& spec) {
  const NodeView& node = spec.node;
  const TensorSpec& result = node.result();
  const bool is_wide = spec.x.dtype() == DType::int16;
  if (!is_8_bit(node[1].dtype()) || node.spec(1).blocks || !result.quant || result.dtype() != spec.x.dtype())
    return {};
  if (!node.follows_micro() && (is_wide || !node[1].is_constant())) return {};
  const Coded weights = coded_value(node[1], node.spec(1), node.frame.subgraph);
  Layer layer = {.weights = weights.codes,
                 .bias = node.has(spec.bias) ? flattened(node[spec.bias]) : Value(),
                 .scales = scales_of_outputs(spec, weights),
                 .result_dtype = result.dtype(),
                 .result_quant = result.quant};
  if (!layer.scales || (layer.bias && is_float(layer.bias.dtype()))) return {};
  if (weights.zero_points || weights.codes.dtype() == DType::uint8) {
    layer.weights = ops::cast(weights.codes, DType::int16);
    if (weights.zero_points) layer.weights = layer.weights - ops::cast(weights.zero_points, DType::int16);
  }
  layer.weights = spec.arranged(layer.weights);
  if (!node.follows_micro()) return apply(spec, spec.x, layer);
  layer.scales = micro_factors(spec, layer.weights.dims()[0].pinned());
  return is_wide ? layer_q15(spec, layer) : apply(spec, spec.x, layer, Rounding::q31);
}

Value make_layer(const LayerSpec& spec) {
  const NodeView& node = spec.node;
  if (node.is_coded(1) && spec.x.dtype() == DType::float32) return hybrid_layer(spec);
  if (const Value codes = node.is_coded(1) && spec.x.quant() ? integer_layer(spec) : Value()) return codes;
  const Value x = spec.x.quant() ? ops::dequantize(spec.x) : spec.x;
  const Value weights = spec.arranged(node.real(1));
  require(is_float(x.dtype()) && is_float(weights.dtype()), "{} inputs with {} weights need scales",
          x.dtype(), weights.dtype());
  const Value bias = real_bias(spec);
  return apply(spec, x, {ops::cast(weights, x.dtype()), bias ? ops::cast(bias, x.dtype()) : Value()});
}

// A depthwise layer has one more field before its activation, and its outputs last in its weights.
template <bool Depthwise>
Results convolution(const NodeView& node) {
  constexpr int activation = Depthwise ? 4 : 3;
  const Value x = require_rank(node[0], 4);
  const Dims& weights = require_rank(node.stored(1), 4).dims();
  const auto window = [&](int axis) {
    return padded_window({weights[axis].pinned(), node.options.integer(3 - axis),
                          node.options.integer(activation + 3 - axis, 1)},
                         node.options.byte(0), x.dims()[axis]);
  };
  const Dim group_inputs = weights[Depthwise ? 0 : 3];
  require(group_inputs > 0, "the weights {} are empty", weights);
  const ConvAttrs attrs = {window(1), window(2), (x.dims()[3] / group_inputs).pinned(),
                           node.activation(activation)};
  return make_layer({.node = node, .x = x, .attrs = attrs, .order = Depthwise ? Shape{3, 1, 2, 0} : Shape()});
}

Results fully_connected(const NodeView& node) {
  if (node.options.byte(1) != 0) fail(Code::unsupported, "shuffled weights are not supported");
  const Dim depth = require_rank(node.stored(1), 2).dims()[1];
  require(depth > 0, "the weights are empty");
  const Value x = node[0];
  const bool keeps_rank = node.options.flag(2);
  require(x.rank() > 0, "a scalar is no matrix");
  const Dim rows = x.dims().back() == depth ? x.dims().product(0, x.rank() - 1) : x.elements() / depth;
  return make_layer({.node = node,
                     .x = keeps_rank ? x : ops::reshape(x, {rows, depth}),
                     .attrs = {.bounds = node.activation(0)}});
}

// The window that takes `outputs` back to about `inputs`, and how many outputs it leaves at the end.
std::pair<Window, int64_t> transposed_window(Window window, int padding, Dim inputs, Dim outputs) {
  require(outputs > 0 && outputs <= max_elements, "it cannot give {} outputs", outputs);
  window = padded_window(window, padding, outputs);
  const int64_t extra = (outputs - ((inputs - 1) * window.stride + window.size - window.pad_before)).pinned();
  window.pad_after = std::max<int64_t>(-extra, 0);
  return {window, std::max<int64_t>(extra, 0)};
}

Results transposed_convolution(const NodeView& node) {
  const Value x = require_rank(node[2], 4);
  const Dims shape = node.dims(0);
  require(shape.rank() == 4, "its result cannot have shape {}", shape);
  const auto along = [&](int axis) {
    return transposed_window(
        {require_rank(node.stored(1), 4).dims()[axis].pinned(), node.options.integer(3 - axis)},
        node.options.byte(0), x.dims()[axis], shape[axis]);
  };
  const auto [rows, extra_rows] = along(1);
  const auto [columns, extra_columns] = along(2);
  return make_layer({.node = node,
                     .x = x,
                     .bias = 3,
                     .attrs = {rows, columns, 1, node.activation(3)},
                     .transposed = {{extra_rows, extra_columns}}});
}

// MediaPipe's. Its options are a C struct: 1 for SAME or 2 for VALID, and the strides across and down.
Results transposed_convolution_with_bias(const NodeView& node) {
  const Numbers<int32_t> options = {node.operation.custom_options};
  require(options.size() >= 3 && (options[0] == 1 || options[0] == 2), "its options are damaged");
  const Value x = require_rank(node[0], 4);
  const auto along = [&](int axis) {
    const Window window = {require_rank(node.stored(1), 4).dims()[axis].pinned(),
                           options[static_cast<size_t>(3 - axis)]};
    const Dim inputs = x.dims()[axis];
    const Dim outputs = options[0] == 1 ? inputs * window.stride : (inputs - 1) * window.stride + window.size;
    return transposed_window(window, options[0] - 1, inputs, outputs);
  };
  const auto [rows, extra_rows] = along(1);
  const auto [columns, extra_columns] = along(2);
  return make_layer(
      {.node = node, .x = x, .attrs = {rows, columns}, .transposed = {{extra_rows, extra_columns}}});
}

// x is [N, D, H, W, C], and the weights [D, H, W, inputs, outputs].
Results volume_convolution(const NodeView& node) {
  const Value x = require_rank(node.real(0), 5);
  const Value weights = require_rank(node.real(1), 5);
  constexpr int strides[] = {1, 3, 2};
  Geometry geometry;
  for (int axis = 0; axis < 3; ++axis) {
    const Window window = {weights.dims()[axis].pinned(), node.options.integer(strides[axis]),
                           node.options.integer(strides[axis] + 4, 1)};
    geometry.windows.push_back(padded_window(window, node.options.byte(0), x.dims()[axis + 1]));
  }
  const Value y = convolve(ops::move_axis(x, 4, 1), ops::transpose(weights, {4, 3, 0, 1, 2}),
                           node.has(2) ? node[2] : Value(), geometry);
  return ops::clamp(ops::move_axis(y, 1, 4), node.activation(4));
}

Value turned(Value x, bool turns) {
  require(x.rank() >= 2, "shape {} is no matrix", x.dims());
  return turns ? ops::move_axis(x, x.rank() - 1, x.rank() - 2) : x;
}

Results batch_matmul(const NodeView& node) {
  const bool transposed = node.options.flag(1);
  const Value a = turned(node[0], node.options.flag(0));
  if (node.follows_micro() && holds_codes(a) && node[1].quant() && node.result().quant) {
    const auto centred = [](Value x) { return ops::cast(x, DType::int32) - x.quant().zero_point; };
    const TensorSpec& result = node.result();
    return ops::rescale(ops::matmul(centred(a), centred(node[1]), transposed), 0,
                        to_q31(double{a.quant().scale} * node[1].quant().scale / result.quant.scale),
                        result.dtype(), result.quant);
  }
  if (node.stored(1).rank() == 2 && node.stored(1).is_constant())
    return make_layer({.node = node, .x = a, .order = transposed ? Shape() : Shape{1, 0}});
  const bool is_hybrid = !a.quant() && node.is_coded(1);
  return ops::matmul(is_hybrid   ? ops::dynamic_round(a)
                     : a.quant() ? ops::dequantize(a)
                                 : a,
                     node.real(1), transposed);
}

constexpr Operator layer_table[] = {
    {"BATCH_MATMUL", batch_matmul},
    {"CONV_2D", convolution<false>},
    {"CONV_3D", volume_convolution},
    {"DEPTHWISE_CONV_2D", convolution<true>},
    {"FULLY_CONNECTED", fully_connected},
    {"TRANSPOSE_CONV", transposed_convolution},
    {":Convolution2DTransposeBias", transposed_convolution_with_bias},
};

}  // namespace

std::span<const Operator> layer_operators() { return layer_table; }

}  // namespace sprat::tflite
