// `cortex_m::`, which wraps CMSIS-NN. These operators keep zero points and Q31 ratios of scales, but no
// scales. So codes are given a scale of 1 here, and the primitives round in Q31.
//
// Releases have added arguments, mostly scratch memory at the end, which nothing here reads.
#include <algorithm>
#include <cmath>

#include "import/aten/compose.h"

namespace sprat::aten {
namespace {

int32_t small_integer(int64_t number) {
  require(number > INT32_MIN && number <= INT32_MAX, "{} does not fit 32 bits", number);
  return static_cast<int32_t>(number);
}

Quant with_zero_point(const Arguments& args, size_t index) { return {1, small_integer(args.integer(index))}; }
// An offset is added to the codes, so it is minus the zero point.
Quant with_offset(const Arguments& args, size_t index) { return {1, -small_integer(args.integer(index))}; }
Value plain(Value codes) { return ops::retag(codes, {}); }

Bounds activation(const Arguments& args, size_t min, size_t max, const Quant& result) {
  return {args.real(min, INT8_MIN) - result.zero_point, args.real(max, INT8_MAX) - result.zero_point};
}

Q31 factor(const Arguments& args, size_t first) { return {args.integer(first), args.integer(first + 1)}; }

Item q31_add(Arguments& args) {
  const Value a = ops::retag(args.tensor(0), with_zero_point(args, 1));
  const Value b = ops::retag(args.tensor(4), with_zero_point(args, 5));
  const Quant result = with_zero_point(args, 8);
  return plain(ops::quantized_binary(a, b, result,
                                     {Binary::add, activation(args, 11, 12, result), Rounding::q31,
                                      factor(args, 2), factor(args, 6), factor(args, 9)}));
}

Item q31_multiply(Arguments& args) {
  const Value a = ops::retag(args.tensor(0), with_zero_point(args, 1));
  const Value b = ops::retag(args.tensor(2), with_zero_point(args, 3));
  return plain(ops::quantized_binary(
      a, b, with_zero_point(args, 4),
      {.kind = Binary::multiply, .rounding = Rounding::q31, .result = factor(args, 5)}));
}

Value round_half_away(Value x) {
  const Value exact = ops::cast(x, DType::float64);
  return ops::unary(Unary::trunc, exact + ops::unary(Unary::sign, exact) * 0.5);
}

// A quotient by zero is zero.
Item divide(Arguments& args) {
  const Value a = ops::cast(args.tensor(0), DType::float32) - args.real(1);
  const Value b = ops::cast(args.tensor(2), DType::float32) - args.real(3);
  const Value quotient = ops::where(ops::cast(b, DType::boolean), a / b, number_like(a, 0));
  return saturated(round_half_away(quotient * args.real(5)) + args.real(4), args[0].dtype());
}

template <Binary Kind>
Item extreme(Arguments& args) {
  const Value a = args.tensor(0);
  return ops::binary(Kind, a, args.tensor(1));
}

// The file's table starts at the code -128, and ours at the byte 0.
Item look_up(Arguments& args) {
  const Value x = args.tensor(0);
  const Value entries = args.tensor(1);
  return ops::table(
      x, ops::concat({ops::slice_axis(entries, 0, 128, 128), ops::slice_axis(entries, 0, 0, 128)}, 0));
}

Value factor_table(Value multipliers, Value shifts, int64_t outputs) {
  const auto column = [&](Value x) {
    return ops::broadcast_to(with_new_axis(flattened(ops::cast(x, DType::int32)), 1), {outputs, 1});
  };
  return ops::concat({column(multipliers), column(shifts)}, 1);
}

// A kernel sum is the bias with the input's offset already in it.
Item q31_linear(Arguments& args) {
  const bool has_kernel_sum = args.has(3);
  const Value x = ops::retag(args.tensor(0), has_kernel_sum ? Quant{1, 0} : with_offset(args, 4));
  Value weights = args.tensor(1);
  if (const int64_t offset = args.integer(5); offset != 0)
    weights = ops::cast(weights, DType::int16) + offset;
  const Quant result = with_zero_point(args, 6);
  const Value multiplier = args.graph.scalar(args.per_axis(7, 1)[0]);
  const Value factors =
      factor_table(multiplier, args.graph.scalar(args.per_axis(8, 1)[0]), weights.shape()[0]);
  const Layer layer = {weights, args.tensor_or_none(has_kernel_sum ? 3 : 2), factors, DType::int8, result};
  // This operator alone lists the maximum first.
  return plain(ops::linear(x, layer, activation(args, 10, 9, result), Rounding::q31));
}

// Operators on images are written for [N, H, W, C], which is what their `_nhwc` forms take.
using OnImage = Value (*)(Value image, const Arguments& args);

template <OnImage Lower>
Item nhwc(Arguments& args) {
  return plain(Lower(args.tensor(0), args));
}

template <OnImage Lower>
Item nchw(Arguments& args) {
  return plain(channels_first(Lower(channels_last(args.tensor(0)), args)));
}

enum class Convolution { dense, depthwise, transposed };

// (input, weight, bias, stride, padding, [output_padding], dilation, [depth_multiplier], input_offset,
// output_offset, multipliers, shifts, min, max)
template <Convolution Kind>
Value q31_convolution(Value image, const Arguments& args) {
  constexpr size_t offsets = Kind == Convolution::dense ? 6 : 7;
  const Value x = ops::retag(image, with_offset(args, offsets));
  const Value weights =
      ops::transpose(args.tensor(1), Kind == Convolution::depthwise ? Shape{3, 1, 2, 0} : Shape{0, 1, 2, 3});
  const Shape strides = args.per_axis(3, 2);
  // Top, left, bottom and right; or two amounts, each for both sides.
  const Shape padding =
      args.shape(4).rank() == 4 ? args.shape(4) : joined(args.per_axis(4, 2), args.per_axis(4, 2));
  const Shape dilations = args.per_axis(Kind == Convolution::transposed ? 6 : 5, 2);
  const Quant result = with_zero_point(args, offsets + 1);
  const ConvAttrs attrs = {.rows = {1, strides[0], dilations[0], padding[0], padding[2]},
                           .columns = {1, strides[1], dilations[1], padding[1], padding[3]},
                           .groups = x.shape()[3] / std::max<int64_t>(weights.shape()[3], 1),
                           .bounds = activation(args, offsets + 4, offsets + 5, result),
                           .rounding = Rounding::q31};
  const Value multipliers = args.tensor(offsets + 2);
  const Value factors = factor_table(multipliers, args.tensor(offsets + 3), weights.shape()[0]);
  const Layer layer = {weights, args.tensor_or_none(2), factors, DType::int8, result};
  if (Kind != Convolution::transposed) return ops::conv(x, layer, attrs);
  const Shape extra = args.per_axis(5, 2);
  return ops::conv_transpose(x, layer, attrs, extra[0], extra[1]);
}

// Older files have no `ceil_mode` before the zero point.
Value average_pool(Value image, const Arguments& args) {
  const bool has_ceil_mode = args[4].dtype() == DType::boolean;
  PoolAttrs attrs = pool_windows(args);
  attrs.ceil_mode = has_ceil_mode && args.flag(4) ? 1 : 0;
  attrs.rounding = Rounding::q31;
  return ops::avg_pool(ops::retag(image, with_zero_point(args, has_ceil_mode ? 5 : 4)), attrs);
}

Value max_pool(Value image, const Arguments& args) {
  const Quant quant = with_zero_point(args, 6);
  PoolAttrs attrs = max_pool_windows(args);
  attrs.bounds = activation(args, 8, 9, quant);
  return ops::max_pool(ops::retag(image, quant), attrs);
}

// Its zero points are offsets. The Q31 rule is spelled out in int64.
Item batch_matmul(Arguments& args) {
  const Value a = ops::cast(args.tensor(0), DType::int32) + args.integer(1);
  const Value b = ops::cast(args.tensor(2), DType::int32) + args.integer(3);
  const Q31 ratio = factor(args, 5);
  require(ratio.shift >= -31 && ratio.shift <= 31, "a shift of {} is out of range", ratio.shift);
  const Value sums =
      ops::cast(ops::matmul(a, b, true), DType::int64) * (int64_t{1} << std::max<int64_t>(ratio.shift, 0));
  const Value high = ops::binary(Binary::shift_right, sums * ratio.multiplier + (1 << 30), 31);
  const Value scaled = ops::cast(high, DType::float64) / (int64_t{1} << std::max<int64_t>(-ratio.shift, 0));
  return saturated(round_half_away(scaled) + args.real(4), DType::int8);
}

// In float, as ExecuTorch's own reference is. The factor is the input's scale with 26 fraction bits.
Item q31_softmax(Arguments& args) {
  const Q31 ratio = factor(args, 4);
  const double scale = std::ldexp(static_cast<double>(ratio.multiplier),
                                  std::clamp(small_integer(ratio.shift), -64, 64) - 31 - 26);
  const Value x = ops::dequantize(
      ops::retag(args.tensor(0), {static_cast<float>(scale), small_integer(args.integer(2))}));
  const Value shares = ops::softmax(x, args.axis(1, x));
  return plain(ops::quantize(shares, DType::int8, {1.0F / 256, small_integer(args.integer(3))}));
}

Item permute_codes(Arguments& args) {
  const Value x = args.tensor(0);
  return ops::transpose(x, args.shape(1));
}

// The amounts are for four axes in memory order. Where that is ambiguous, CMSIS-NN takes it as channels-last.
Item pad(Arguments& args) {
  const Value x = args.tensor(0);
  const Shape& shape = x.shape();
  const bool last =
      x.rank() == 4 && (args.first_is_channels_last || shape[1] == 1 || shape.product(2, 4) == 1);
  const auto amounts = [&](size_t index) {
    const Shape stored = args.per_axis(index, 4);
    return last ? permuted(stored, {0, 3, 1, 2}) : part_of(stored, 4 - x.rank(), 4);
  };
  const Shape before = amounts(1);
  const Shape after = amounts(2);
  return ops::pad(x, before, after, args.real(3));
}

constexpr Operator cortex_m_table[] = {
    {"cortex_m::dequantize_per_tensor", "out", dequantize_per_tensor},
    {"cortex_m::maximum", "out", extreme<Binary::maximum>},
    {"cortex_m::minimum", "out", extreme<Binary::minimum>},
    {"cortex_m::pad", "out", pad},
    {"cortex_m::quantize_per_tensor", "out", quantize_per_tensor},
    {"cortex_m::quantized_activation", "out", look_up},
    {"cortex_m::quantized_add", "out", q31_add},
    {"cortex_m::quantized_avg_pool2d", "out", nchw<average_pool>},
    {"cortex_m::quantized_avg_pool2d_nhwc", "out", nhwc<average_pool>},
    {"cortex_m::quantized_batch_matmul", "out", batch_matmul},
    {"cortex_m::quantized_conv2d", "out", nchw<q31_convolution<Convolution::dense>>},
    {"cortex_m::quantized_conv2d_nhwc", "out", nhwc<q31_convolution<Convolution::dense>>},
    {"cortex_m::quantized_depthwise_conv2d", "out", nchw<q31_convolution<Convolution::depthwise>>},
    {"cortex_m::quantized_depthwise_conv2d_nhwc", "out", nhwc<q31_convolution<Convolution::depthwise>>},
    {"cortex_m::quantized_div", "out", divide},
    {"cortex_m::quantized_linear", "out", q31_linear},
    {"cortex_m::quantized_max_pool2d", "out", nchw<max_pool>},
    {"cortex_m::quantized_max_pool2d_nhwc", "out", nhwc<max_pool>},
    {"cortex_m::quantized_mul", "out", q31_multiply},
    {"cortex_m::quantized_transpose_conv2d", "out", nchw<q31_convolution<Convolution::transposed>>},
    {"cortex_m::quantized_transpose_conv2d_nhwc", "out", nhwc<q31_convolution<Convolution::transposed>>},
    {"cortex_m::softmax", "out", q31_softmax},
    {"cortex_m::transpose", "out", permute_codes},
};

}  // namespace

std::span<const Operator> cortex_m_operators() { return cortex_m_table; }

}  // namespace sprat::aten
