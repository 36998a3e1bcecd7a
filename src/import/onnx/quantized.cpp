// Every quantized operator is lowered to dequantize, float operator, quantize. The passes then find the same
// integer work as in any other format.
#include <cmath>

#include "import/lower/run_time_quant.h"
#include "import/onnx/interpreter.h"
#include "import/onnx/operators.h"
#include "import/onnx/schema.h"

namespace sprat::onnx {
namespace {

// A scale and a zero point, which may be none. Several run along `axis`, each for `block` positions if that
// is not 0.
struct Coding {
  Value scale;
  Value zero_point;
  int64_t axis = 0;
  int64_t block = 0;

  bool is_single() const {
    return scale.type().elements() == 1 && (!zero_point || zero_point.type().elements() == 1);
  }

  // Nothing unless it is one valid pair that is known now.
  std::optional<Quant> fixed() const {
    if (!is_single() || !scale.is_constant() || (zero_point && !zero_point.is_constant())) return {};
    const float step = evaluate(ops::cast(scale, DType::float32)).as<float>()[0];
    if (!std::isnormal(step) || step < 0) return {};
    return Quant{step, zero_point ? evaluate(ops::cast(zero_point, DType::int32)).as<int32_t>()[0] : 0};
  }

  // In the shapes that `quantize_axis` takes.
  std::pair<Value, Value> spread_over(Value x) const {
    const auto spread = [&](Value parameter, DType dtype) {
      parameter = ops::cast(parameter, dtype);
      if (parameter.type().elements() == 1) return ops::reshape(parameter, filled_shape(x.rank(), 1));
      if (block == 0 && parameter.rank() > 1) return ops::with_rank(parameter, x.rank());
      const int64_t along = NodeView::checked_axis(axis, x.rank());
      const int64_t size = x.shape()[along];
      require(block >= 0 && block <= max_elements &&
                  parameter.shape() ==
                      (block == 0 ? Shape{size} : with_dim(x.shape(), along, ceil_div(size, block))),
              "scales or zero points of shape {} do not fit axis {} of shape {}", parameter.shape(), along,
              x.shape());
      if (block == 0) return along_axis(parameter, along, x.rank());
      if (size % block == 0) return parameter;
      return ops::gather(parameter, ops::iota(x.graph(), DType::int64, size) / block, {.axis = along});
    };
    const Value scales = spread(scale, DType::float32);
    if (!zero_point) return {scales, {}};
    const Value zeros = spread(zero_point, DType::int32);
    const Shape shape = broadcast_shapes(scales.shape(), zeros.shape());
    return {ops::broadcast_to(scales, shape), ops::broadcast_to(zeros, shape)};
  }
};

bool takes_arithmetic(const Coding& coding, DType codes) { return coding.is_single() && is_8_bit(codes); }

Value decode(Value codes, const Coding& coding) {
  if (const std::optional<Quant> quant = coding.fixed()) return ops::dequantize(ops::retag(codes, *quant));
  if (takes_arithmetic(coding, codes.dtype())) return from_codes(codes, {coding.scale, coding.zero_point});
  const auto [scales, zero_points] = coding.spread_over(codes);
  return ops::dequantize_axis(ops::retag(codes, {}), scales, zero_points);
}

Value encode(Value x, const Coding& coding, DType dtype, QuantizeAttrs attrs = {.scaling = Scaling::divide}) {
  x = ops::cast(x, DType::float32);
  if (const std::optional<Quant> quant = coding.fixed()) return ops::quantize(x, dtype, *quant, attrs);
  if (takes_arithmetic(coding, dtype)) return to_codes(x, {coding.scale, coding.zero_point}, dtype, attrs);
  const auto [scales, zero_points] = coding.spread_over(x);
  return ops::quantize_axis(x, scales, zero_points, dtype, attrs);
}

Coding coding_of(const NodeView& node) {
  return {node[1], node.optional(2), node.integer("axis", 1), node.integer("block_size", 0)};
}

Results quantize_linear(const NodeView& node) {
  const Coding coding = coding_of(node);
  const DType precision = node.dtype("precision", coding.scale.dtype());
  const DType dtype = node.has(2) ? node[2].dtype() : node.dtype("output_dtype", DType::uint8);
  // Codes of four bits are held in bytes.
  QuantizeAttrs range;
  if (node.has(2) && is_int4(node[2])) range = {-8, 7};
  if (dtype == DType::uint4) range = {0, 15};
  range.scaling = node.text(scaling_key) == reciprocal_scaling ? Scaling::reciprocal : Scaling::divide;
  const DType held = dtype == DType::uint4 ? DType::uint8 : dtype;
  if (bit_width(precision) != 16 || !coding.is_single()) return encode(node[0], coding, held, range);
  const Value scale = ops::reshape(ops::cast(coding.scale, DType::float32), {});
  const Value steps = ops::cast(ops::cast(node[0], DType::float32) / scale, precision);
  const Value codes = encode(steps, {node.graph.scalar(1.0F), coding.zero_point}, held, range);
  return ops::retag(codes, coding.fixed().value_or(Quant()));
}

Results dequantize_linear(const NodeView& node) {
  return ops::narrow(decode(node[0], coding_of(node)), node.dtype("output_dtype", node[1].dtype()));
}

Results dynamic_quantize_linear(const NodeView& node) {
  const auto [scale, zero_point] = covering_quant(node[0]);
  return {encode(node[0], {scale, zero_point}, DType::uint8), scale, zero_point};
}

// Inputs: x, weights and the result each with a scale and a zero point, and then the bias.
Results qlinear_conv(const NodeView& node) {
  const Value steps =
      flattened(ops::cast(node[1], DType::float32)) * flattened(ops::cast(node[4], DType::float32));
  const Value bias = node.has(8) ? dequantize_with(node[8], steps, {}) : Value();
  const NodeView real = node.with({dequantize_by(node[0], node, 1), dequantize_by(node[3], node, 4), bias});
  return quantize_by(lower_as("Conv", real).first(), node, 6, node[0].dtype());
}

// Several scales are one for each row of a, and one for each column of b.
Results qlinear_matmul(const NodeView& node) {
  const Value y = matrix_product(dequantize_by(node[0], node, 1, -2), dequantize_by(node[3], node, 4, -1));
  return quantize_by(y, node, 6, node[0].dtype());
}

// The sums are exact, but slow. A model casts them to floats and scales them, and those operators then take
// the `ScaledProduct` instead.
template <bool Conv>
Results integer_product(const NodeView& node) {
  constexpr int64_t input_axis = Conv ? 1 : -2;
  constexpr int64_t weight_axis = Conv ? 0 : -1;
  const auto multiply = [node](Value x, Value weights) {
    return Conv ? lower_as("Conv", node.with({x, weights})).first() : matrix_product(x, weights);
  };
  const ScaledProduct scaled = [node, multiply](Value input_scale, Value weight_scale) {
    const Value one = node.graph.scalar(1.0F);
    if (!input_scale) input_scale = weight_scale = one;
    const int64_t count = weight_scale.type().elements();
    const bool per_column =
        !Conv && node[1].rank() > 1 &&
        count == weight_scale.shape().product(std::max(weight_scale.rank() - 1, 0), weight_scale.rank()) &&
        count == node[1].shape().back();
    if (input_scale.type().elements() != 1 || (count != 1 && !per_column)) return Value();
    const Value x = dequantize_with(node[0], input_scale, node.optional(2), input_axis);
    return multiply(x, dequantize_with(node[1], flattened(weight_scale), node.optional(3), weight_axis));
  };
  const auto centred = [&](size_t index, int64_t axis) {
    const Value steps = dequantize_with(node[index], node.graph.scalar(1.0F), node.optional(index + 2), axis);
    return ops::cast(steps, DType::float64);
  };
  const Value sums = ops::cast(multiply(centred(0, input_axis), centred(1, weight_axis)), DType::int32);
  node.interpreter.products.emplace(sums->id, scaled);
  return sums;
}

constexpr Name convolving = "auto_pad dilations group kernel_shape pads strides";

constexpr Operator quantized_table[] = {
    {"ConvInteger", integer_product<true>, 4, convolving},
    {"DequantizeLinear", dequantize_linear, 3, "axis block_size output_dtype"},
    {"DynamicQuantizeLinear", dynamic_quantize_linear},
    {"MatMulInteger", integer_product<false>, 4},
    {"QLinearConv", qlinear_conv, 9, convolving},
    {"QLinearMatMul", qlinear_matmul, 8},
    {"QuantizeLinear", quantize_linear, 3, "axis block_size output_dtype precision saturate sprat.scaling"},
};

}  // namespace

Value dequantize_with(Value codes, Value scale, Value zero_point, int64_t axis) {
  return decode(codes, {scale, zero_point, axis});
}

Value dequantize_by(Value codes, const NodeView& node, size_t first, int64_t axis) {
  return decode(codes, {node[first], node.optional(first + 1), axis});
}

Value quantize_by(Value x, const NodeView& node, size_t first, DType without_zero_point) {
  const Value zero_point = node.optional(first + 1);
  return encode(x, {node[first], zero_point, -1}, zero_point ? zero_point.dtype() : without_zero_point);
}

std::span<const Operator> quantized_operators() { return quantized_table; }

}  // namespace sprat::onnx
