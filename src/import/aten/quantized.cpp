// `quantized_decomposed::`. PyTorch's tensors of codes are plain integers, so a Quant is put on just before a
// dequantize and taken off just after a quantize. The passes then find the integer work between them.
#include "import/aten/compose.h"

namespace sprat::aten {
namespace {

Value as_float32(Value x) { return ops::cast(x, DType::float32); }

// Whether a scale or zero point is known while tracing.
bool is_fixed(const Item& parameter) {
  return parameter.is_tensor() ? parameter.tensor().is_constant() : parameter.symbol() == nullptr;
}

// One number, given as such or as a tensor of one element, with the rank of `like`.
Value parameter_for(Value like, const Item& parameter, DType dtype) {
  return ops::reshape(parameter.as_tensor(like.graph(), dtype), filled_shape(like.rank(), 1));
}

// The scale and the zero point in arguments `first` and `first + 1`.
Quant fixed_quant(const Arguments& args, size_t first) {
  const auto value_of = [&](size_t index, DType dtype) {
    const Item parameter = args[index];
    return parameter.is_number() ? parameter
                                 : Item(Symbol{ops::reshape(parameter.as_tensor(args.graph, dtype), {})});
  };
  const double scale = value_of(first, DType::float64).real();
  return checked_quant(scale, value_of(first + 1, DType::int64).integer());
}

QuantizeAttrs range_at(const Arguments& args, size_t first) {
  return {args.integer(first), args.integer(first + 1)};
}

Value real_values(const Arguments& args, size_t first) {
  const Value codes = args.tensor(first);
  return ops::dequantize(ops::retag(codes, fixed_quant(args, first + 1)));
}

// The scale, zero point and range start at argument `first`.
Value codes_of(Value x, DType dtype, const Arguments& args, size_t first) {
  const Quant quant = fixed_quant(args, first);
  return ops::retag(ops::quantize(x, dtype, quant, range_at(args, first + 2)), {});
}

Item add_codes(Arguments& args) {
  const Value a = real_values(args, 0);
  return codes_of(a + real_values(args, 5), args[0].dtype(), args, 10);
}

// Arguments 1 and 2, in a shape whose dimensions are 1 or x's. The zero points may be none.
std::pair<Value, Value> several_parameters(const Arguments& args, const Dims& shape) {
  const Value scales = ops::reshape(as_float32(args.tensor(1)), shape);
  return {scales, args.has(2) ? ops::reshape(args.tensor(2), shape) : Value()};
}

Dims one_per_channel(const Arguments& args, Value x) {
  const int64_t axis = args.axis(3, x);
  return with_dim(filled_shape(x.rank(), 1), axis, x.dims()[axis]);
}

Dims one_per_token(Value x) { return spliced(x.dims(), x.rank() - 1, x.rank(), {1}); }

Value quantize_with(const Arguments& args, const Dims& parameters, size_t range) {
  const auto [scales, zero_points] = several_parameters(args, parameters);
  const DType dtype = checked_dtype(args.integer(range + 2));
  return ops::quantize_axis(as_float32(args.tensor(0)), scales, zero_points, dtype, range_at(args, range));
}

Value dequantize_with(const Arguments& args, const Dims& parameters, size_t result_dtype) {
  const auto [scales, zero_points] = several_parameters(args, parameters);
  return ops::cast(ops::dequantize_axis(args.tensor(0), scales, zero_points),
                   args.dtype(result_dtype, DType::float32));
}

Item quantize_per_channel(Arguments& args) {
  return quantize_with(args, one_per_channel(args, args.tensor(0)), 4);
}
Item dequantize_per_channel(Arguments& args) {
  return dequantize_with(args, one_per_channel(args, args.tensor(0)), 7);
}
Item quantize_per_token(Arguments& args) { return quantize_with(args, one_per_token(args.tensor(0)), 3); }
Item dequantize_per_token(Arguments& args) { return dequantize_with(args, one_per_token(args.tensor(0)), 6); }

Item as_results(const ChosenQuant& chosen) {
  return Item::List{ops::cast(chosen.scales, DType::float64), ops::cast(chosen.zero_points, DType::int64)};
}

Item choose_for_tensor(Arguments& args) {
  const QuantizeAttrs range = range_at(args, 1);
  return as_results(ops::choose_quant(flattened(as_float32(args.tensor(0))), range.min, range.max));
}

Item choose_for_tokens(Arguments& args) {
  return as_results(ops::choose_quant(as_float32(args.tensor(0)), INT8_MIN, INT8_MAX));
}

// Rows of bytes as rows of signed codes. Four-bit codes start in the high half of a byte, and two-bit codes
// in its lowest bits.
Value unpacked(Value bytes, int bits) {
  if (bits == 8) return bytes;
  const std::vector<uint8_t> shifts =
      bits == 4 ? std::vector<uint8_t>{4, 0} : std::vector<uint8_t>{0, 2, 4, 6};
  const Value shifted = ops::binary(Binary::shift_right, with_new_axis(bytes, 2),
                                    bytes.graph().constant({std::ssize(shifts)}, shifts));
  const Value codes =
      ops::cast(ops::binary(Binary::bitwise_and, shifted, (1 << bits) - 1), DType::int8) - (1 << (bits - 1));
  return ops::reshape(codes, {bytes.dims()[0], bytes.dims()[1] * std::ssize(shifts)});
}

// Only the rows that are looked up are dequantized. Scales and zero points are floats, [rows] or [rows,
// groups].
template <int Bits>
Item embedding(Arguments& args) {
  const Value table = args.tensor(0);
  const Value indices = args.tensor(5);
  require(table.rank() == 2, "an embedding table of shape {} is no matrix", table.dims());
  const auto rows_of = [&](Value x) { return ops::gather(x, flattened(indices), {}); };
  const Value codes = as_float32(unpacked(rows_of(table), Bits));
  const Value scales = as_float32(rows_of(args.tensor(1)));
  const Dim groups = scales.dims().product(1, scales.rank());
  const Dim rows = codes.dims()[0];
  const Dim width = codes.dims()[1];
  require(groups > 0 && width % groups == 0, "{} groups do not divide an embedding of {}", groups, width);
  Value grouped = ops::reshape(codes, {rows, groups, width / groups});
  if (args.has(2)) grouped = grouped - ops::reshape(as_float32(rows_of(args.tensor(2))), {rows, groups, 1});
  const Value result =
      ops::reshape(grouped * ops::reshape(scales, {rows, groups, 1}), joined(indices.dims(), {width}));
  return ops::cast(result, args.dtype(6, args[1].dtype()));
}

// A matrix of codes with a scale for each row, or for each group in a row.
Value weight_values(const Arguments& args) {
  const Value codes = args.tensor(1);
  const auto as_matrix = [](Value x) { return x.rank() == 1 ? with_new_axis(x, 1) : x; };
  const Value zero_points = args.has(3) ? as_matrix(ops::cast(args.tensor(3), DType::int32)) : Value();
  require(codes.rank() == 2, "weights of shape {} are no matrix", codes.dims());
  return ops::dequantize_axis(codes, as_matrix(as_float32(args.tensor(2))), zero_points);
}

Item mixed_linear(Arguments& args) {
  const Value x = args.tensor(0);
  return ops::cast(ops::linear(as_float32(x), {weight_values(args)}), args.dtype(4, x.dtype()));
}

Item mixed_mm(Arguments& args) {
  const Value x = args.tensor(0);
  return ops::cast(ops::linear(as_float32(x), {ops::transpose(weight_values(args), {1, 0})}), x.dtype());
}

constexpr Operator quantized_table[] = {
    {"quantized_decomposed::add", "out", add_codes},
    {"quantized_decomposed::choose_qparams", "Tensor_out", choose_for_tensor},
    {"quantized_decomposed::choose_qparams_per_token_asymmetric", "out", choose_for_tokens},
    {"quantized_decomposed::dequantize_per_channel", "out", dequantize_per_channel},
    {"quantized_decomposed::dequantize_per_tensor", "out Tensor_out", dequantize_per_tensor},
    {"quantized_decomposed::dequantize_per_token", "out", dequantize_per_token},
    {"quantized_decomposed::embedding_2bit", "out dtype_out", embedding<2>},
    {"quantized_decomposed::embedding_4bit", "out dtype_out", embedding<4>},
    {"quantized_decomposed::embedding_byte", "out dtype_out", embedding<8>},
    {"quantized_decomposed::mixed_linear", "out", mixed_linear},
    {"quantized_decomposed::mixed_mm", "out", mixed_mm},
    {"quantized_decomposed::quantize_per_channel", "out", quantize_per_channel},
    {"quantized_decomposed::quantize_per_tensor", "out Tensor_out", quantize_per_tensor},
    {"quantized_decomposed::quantize_per_token", "out", quantize_per_token},
};

}  // namespace

Item quantize_per_tensor(Arguments& args) {
  const Value x = as_float32(args.tensor(0));
  const DType dtype = checked_dtype(args.integer(5));
  if (is_fixed(args[1]) && is_fixed(args[2])) return codes_of(x, dtype, args, 1);
  const Value scale = parameter_for(x, args[1], DType::float32);
  const Value zero_point = parameter_for(x, args[2], DType::int32);
  return ops::quantize_axis(x, scale, zero_point, dtype, range_at(args, 3));
}

Item dequantize_per_tensor(Arguments& args) {
  const DType result = args.dtype(6, DType::float32);
  if (is_fixed(args[1]) && is_fixed(args[2])) return ops::cast(real_values(args, 0), result);
  const Value codes = args.tensor(0);
  const Value scale = parameter_for(codes, args[1], DType::float32);
  return ops::cast(ops::dequantize_axis(codes, scale, parameter_for(codes, args[2], DType::int32)), result);
}

std::span<const Operator> quantized_operators() { return quantized_table; }

}  // namespace sprat::aten
