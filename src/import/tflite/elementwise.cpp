// Arithmetic, activations and conversions. A function of 8-bit codes is written on real numbers, and the
// passes make a table of it.
#include <cmath>

#include "import/tflite/operators.h"
#include "ops/routines.h"

namespace sprat::tflite {
namespace {

template <Unary Function>
Results unary(const NodeView& node) {
  return ops::unary(Function, node.real(0));
}

template <Binary Function>
Results binary(const NodeView& node) {
  return ops::binary(Function, node.real(0), node.real(1));
}

// Both operands have the result's scale, so no rounding is involved.
template <Binary Function>
Results extreme(const NodeView& node) {
  const Value y = ops::binary(Function, node.real(0), node.real(1));
  return node[0].quant() ? ops::quantize(y, node[0].dtype(), node.result().quant) : y;
}

template <Binary Function>
Results arithmetic(const NodeView& node) {
  const Bounds bounds = node.activation(0);
  const TensorSpec& result = node.result();
  if (Function != Binary::divide && holds_codes(node[0]) && holds_codes(node[1]) && result.quant)
    return ops::quantized_binary(node[0], node[1], result.quant, {Function, bounds});
  const Value y = ops::binary(Function, node.real(0), node.real(1), bounds);
  const Value norm = Function == Binary::add ? as_layer_norm(y) : Value();
  return norm ? norm : y;
}

template <int Min, int Max>
Results rectify(const NodeView& node) {
  return ops::clamp(node.real(0), {Min, Max == 0 ? HUGE_VAL : Max});
}

Results leaky_relu(const NodeView& node) {
  return ops::unary(Unary::leaky_relu, node.real(0), node.options.number<float>(0));
}

Results elu(const NodeView& node) { return ops::unary(Unary::elu, node.real(0), 1, 1); }

Results gelu(const NodeView& node) {
  return ops::unary(node.options.flag(0) ? Unary::gelu_tanh : Unary::gelu, node.real(0));
}

Results squared_difference(const NodeView& node) {
  return ops::unary(Unary::square, node.real(0) - node.real(1));
}

Results add_all(const NodeView& node) {
  Value sum = node.real(0);
  for (size_t i = 1; i < node.inputs.size(); ++i) sum = sum + node.real(i);
  return sum;
}

// The first version's condition may be a vector that picks whole rows.
template <bool Broadcasts>
Results select(const NodeView& node) {
  const Value condition = !Broadcasts && node[0].rank() == 1 && node[1].rank() > 1
                              ? along_axis(node[0], 0, node[1].rank())
                              : node[0];
  return ops::where(condition, node[1], node[2]);
}

Results cast(const NodeView& node) {
  const bool from_complex = node.spec(0).element == Element::complex64;
  const bool to_complex = node.result().element == Element::complex64;
  if (from_complex && to_complex) return node[0];
  const Value x = ops::retag(from_complex ? complex_part(node[0], 0) : node[0], {});
  const DType dtype = node.result().dtype();
  const bool keeps_bits = x.dtype() != dtype && bit_width(dtype) == bit_width(x.dtype()) &&
                          !is_float(dtype) && !is_float(x.dtype()) && bit_width(dtype) > 8;
  const Value y = keeps_bits ? ops::view(x, {dtype, x.dims()}) : ops::cast(x, dtype);
  return to_complex ? stacked({y, ops::full(node.graph, y.open_type(), 0)}, y.rank()) : y;
}

// Narrower elements get a last axis. Wider ones are put together from it, the lowest first.
Results bitcast(const NodeView& node) {
  const Value x = node[0];
  const DType dtype = node.result().dtype();
  const int from = bit_width(x.dtype());
  const int to = bit_width(dtype);
  if (to <= from) return ops::view(x, {dtype, to == from ? x.dims() : joined(x.dims(), Dims{from / to})});
  require(x.rank() > 0 && x.dims().back() == to / from, "shape {} does not make up {}", x.dims(), dtype);
  const Value bytes = ops::view(x, {DType::uint8, with_dim(x.dims(), x.rank() - 1, to / 8)});
  const DType word = to == 16 ? DType::uint16 : to == 32 ? DType::uint32 : DType::uint64;
  const Value parts =
      ops::binary(Binary::shift_left, ops::cast(bytes, word), ops::iota(node.graph, word, to / 8, 0, 8));
  const Value sums = ops::reduce_axes(Reduce::sum, parts, {x.rank() - 1}, false);
  return ops::view(sums, {dtype, sums.dims()});
}

Results dequantize(const NodeView& node) {
  require(node.is_coded(0) || is_float(node[0].dtype()), "its {} input has no scale", node[0].dtype());
  return ops::cast(node.real(0), node.result().dtype());
}

Value micro_requantize(Value x, const Quant& from, const TensorSpec& result) {
  const Q31 factor = to_q31(double{from.scale} / result.quant.scale);
  const auto convert = [&](Value codes) {
    return ops::rescale(codes, -from.zero_point, factor, result.dtype(), result.quant);
  };
  return is_8_bit(x.dtype()) && is_8_bit(result.dtype()) ? ops::table(x, convert(ops::every_code(x)))
                                                         : convert(x);
}

Results quantize(const NodeView& node) {
  const TensorSpec& result = node.result();
  const Value x = node[0];
  if (!result.quant) fail(Code::unsupported, "only one scale for the whole result is supported");
  if (is_float(x.dtype())) {
    return ops::quantize(ops::cast(x, DType::float32), result.dtype(), result.quant,
                         {.scaling = node.follows_micro() ? Scaling::divide_away : Scaling::reciprocal});
  }
  const Quant from = node.spec(0).quant;
  require(bool{from}, "its {} input has no scale", x.dtype());
  // XNNPACK takes ratios within this range, and leaves the rest to kernels that round as TFLite Micro's do.
  const float ratio = from.scale / result.quant.scale;
  if (!node.follows_micro() && holds_codes(x) && x.dtype() == result.dtype() && ratio >= 0x1p-8F &&
      ratio <= 0x1p7F)
    return ops::requantize(x, result.quant);
  if (holds_codes(x) && flipped(x.open_type()) == OpenType(result.dtype(), x.dims(), result.quant))
    return ops::flip_sign(x);
  return micro_requantize(x, from, result);
}

// The range is moved so that 0 is one of its steps.
Results fake_quantize(const NodeView& node) {
  const auto min = node.options.number<float>(0);
  const auto max = node.options.number<float>(1);
  const int32_t bits = node.options.integer(2);
  require(bits >= 2 && bits <= 16 && min < max, "{} bits cannot cover {} to {}", bits, min, max);
  const float lowest = node.options.flag(3) ? 1 : 0;
  const auto highest = static_cast<float>((1 << bits) - 1);
  const float step = (max - min) / (highest - lowest);
  const float zero = std::round(std::fmin(std::fmax(lowest - min / step, lowest), highest));
  const float start = (lowest - zero) * step;
  const Value within = ops::clamp(node[0], {start, (highest - zero) * step}) - start;
  return ops::unary(Unary::floor, within * (1 / step) + 0.5) * step + start;
}

Results bucketize(const NodeView& node) {
  const std::vector<float> bounds = node.options.numbers<float>(0).copy();
  node.graph.charge_table(static_cast<double>(bounds.size()));
  const Value x = ops::cast(with_new_axis(node[0], node[0].rank()), DType::float64);
  const Value passed = ops::binary(
      Binary::greater_equal, x, ops::cast(node.graph.constant({std::ssize(bounds)}, bounds), DType::float64));
  return ops::reduce_axes(Reduce::sum, ops::cast(passed, DType::int32), {x.rank() - 1}, false);
}

Results identity(const NodeView& node) { return node[0]; }

constexpr Operator elementwise_table[] = {
    {"ABS", unary<Unary::abs>},
    {"ADD", arithmetic<Binary::add>},
    {"ADD_N", add_all},
    {"ATAN2", binary<Binary::atan2>},
    {"BITCAST", bitcast},
    {"BITWISE_XOR", binary<Binary::bitwise_xor>},
    {"BUCKETIZE", bucketize},
    {"CAST", cast, Kind::complex},
    {"CEIL", unary<Unary::ceil>},
    {"COS", unary<Unary::cos>},
    {"DENSIFY", identity},
    {"DEQUANTIZE", dequantize},
    {"DIV", arithmetic<Binary::divide>},
    {"ELU", elu},
    {"EQUAL", binary<Binary::equal>},
    {"EXP", unary<Unary::exp>},
    {"FAKE_QUANT", fake_quantize},
    {"FLOOR", unary<Unary::floor>},
    {"FLOOR_DIV", binary<Binary::floor_divide>},
    {"FLOOR_MOD", binary<Binary::remainder>},
    {"GELU", gelu},
    {"GREATER", binary<Binary::greater>},
    {"GREATER_EQUAL", binary<Binary::greater_equal>},
    {"HARD_SWISH", unary<Unary::hardswish>},
    {"LEAKY_RELU", leaky_relu},
    {"LESS", binary<Binary::less>},
    {"LESS_EQUAL", binary<Binary::less_equal>},
    {"LOG", unary<Unary::log>},
    {"LOGICAL_AND", binary<Binary::bitwise_and>},
    {"LOGICAL_NOT", unary<Unary::logical_not>},
    {"LOGICAL_OR", binary<Binary::bitwise_or>},
    {"LOGISTIC", unary<Unary::sigmoid>},
    {"MAXIMUM", extreme<Binary::maximum>},
    {"MINIMUM", extreme<Binary::minimum>},
    {"MUL", arithmetic<Binary::multiply>},
    {"NEG", unary<Unary::neg>},
    {"NOT_EQUAL", binary<Binary::not_equal>},
    {"POW", binary<Binary::pow>},
    {"PRELU", binary<Binary::prelu>},
    {"QUANTIZE", quantize},
    {"RELU", rectify<0, 0>},
    {"RELU6", rectify<0, 6>},
    {"RELU_0_TO_1", rectify<0, 1>},
    {"RELU_N1_TO_1", rectify<-1, 1>},
    {"RIGHT_SHIFT", binary<Binary::shift_right>},
    {"ROUND", unary<Unary::round>},
    {"RSQRT", unary<Unary::rsqrt>},
    {"SELECT", select<false>},
    {"SELECT_V2", select<true>},
    {"SIGN", unary<Unary::sign>},
    {"SIN", unary<Unary::sin>},
    {"SQRT", unary<Unary::sqrt>},
    {"SQUARE", unary<Unary::square>},
    {"SQUARED_DIFFERENCE", squared_difference},
    {"SUB", arithmetic<Binary::subtract>},
    {"TANH", unary<Unary::tanh>},
};

}  // namespace

std::span<const Operator> elementwise_operators() { return elementwise_table; }

}  // namespace sprat::tflite
