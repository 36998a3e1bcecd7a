// Conversions that a format lacks, as plain arithmetic, and operators on dtypes that it lacks, in others.
#include "emit/legalize/steps.h"

namespace sprat::emit {
namespace {

using namespace lower;

// The numbers in a uint4 tensor that is a view of bytes.
Value unpacked_nibbles(Value packed) {
  const Value source = packed.is(ops::view_op) ? packed.input(0) : packed;
  if (source.dtype() != DType::uint8 && source.dtype() != DType::int8) return {};
  const Value bytes = ops::cast(ops::view(source, {DType::uint8, {source.elements(), 1}}), DType::float32);
  const Value high = ops::unary(Unary::floor, bytes * (1.0 / 16));
  return ops::reshape(ops::concat({bytes - high * 16, high}, 1), packed.dims());
}

Value to_codes(Value scaled, Value zero_points, Value node) {
  const auto& attrs = node.attrs<QuantizeAttrs>();
  Value whole = ops::unary(Unary::round, scaled);
  if (zero_points) whole = whole + zero_points;
  // float32 rounds the highest int32 up, past the range.
  const double highest = std::min(static_cast<double>(attrs.max), 0x1p31 - 128);
  return ops::cast(ops::clamp(whole, {static_cast<double>(attrs.min), highest}), node.dtype());
}

Value scaled_by(Value x, Value scales, Value node) {
  const bool multiplies = node.attrs<QuantizeAttrs>().scaling == Scaling::reciprocal;
  return multiplies ? x * ops::unary(Unary::reciprocal, scales) : x / scales;
}

Value composed_quantize(const Legalizer& legalizer, Value node) {
  const Value x = node.input(0);
  const auto& attrs = node.attrs<QuantizeAttrs>();
  if (x.quant() || attrs.scaling == Scaling::divide_away) return {};
  const Value whole_range = ops::quantize(x, node.dtype(), node.quant());
  if (legalizer.dialect.has_operator(whole_range)) {
    const CodeRange range = {static_cast<int32_t>(attrs.min), static_cast<int32_t>(attrs.max)};
    return ops::quantize(ops::clamp(x, passes::bounds_of_codes(range, node.open_type())), node.dtype(),
                         node.quant());
  }
  const Value scaled = scaled_by(x, number_like(x, node.quant().scale), node);
  return ops::retag(to_codes(scaled, number_like(x, node.quant().zero_point), node), node.quant());
}

// A pair serves a block, so an axis with several blocks is split in two.
Value composed_blocks(Value node) {
  const Value x = node.input(0);
  Dims split;
  Dims blocks;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim count = node.input(1).dims()[axis];
    const bool is_split = !same(count, 1) && !same(count, x.dims()[axis]);
    split = joined(split, is_split ? Dims{count, x.dims()[axis] / count} : Dims{x.dims()[axis]});
    blocks = joined(blocks, is_split ? Dims{count, 1} : Dims{count});
  }
  const Value numbers = ops::reshape(ops::cast(x, DType::float32), split);
  const Value scales = ops::reshape(node.input(1), blocks);
  const Value zero_points =
      node->inputs.size() > 2 ? ops::reshape(ops::cast(node.input(2), DType::float32), blocks) : Value();
  if (node.is(ops::quantize_axis_op))
    return ops::reshape(to_codes(scaled_by(numbers, scales, node), zero_points, node), node.dims());
  return ops::reshape((zero_points ? numbers - zero_points : numbers) * scales, node.dims());
}

// As `choose_row_quant`, whose two rules for the zero point differ only in float32's last bit.
Value composed_dynamic_round(Value x) {
  const auto extreme = [&](Reduce kind) { return ops::reduce(kind, x, x.rank() - 1, x.rank()); };
  const Value lowest = ops::clamp(extreme(Reduce::min), {.max = 0});
  const Value width = ops::clamp(extreme(Reduce::max), {.min = 0}) - lowest;
  const Value multiplier =
      number_like(x, 255) / ops::where(ops::binary(Binary::equal, width, 0), number_like(x, 255), width);
  const Value zero_point = ops::unary(Unary::round, -128 - lowest * multiplier);
  const Value codes = ops::clamp(ops::unary(Unary::round, x * multiplier) + zero_point, {INT8_MIN, INT8_MAX});
  return (codes - zero_point) / multiplier;
}

// The operands that have the dtype which a node computes in.
std::pair<size_t, size_t> data_operands(Value node) {
  if (node.is(ops::where_op)) return {1, 3};
  const bool has_indices = node.is(ops::gather_op) || node.is(ops::gather_elements_op);
  return {0, has_indices ? 1 : node->inputs.size()};
}

}  // namespace

Value composed_conversion(Legalizer& legalizer, Value node) {
  const Value x = node.input(0);
  if (node.is(ops::quantize_op)) return composed_quantize(legalizer, node);
  if (node.is(ops::dequantize_op))
    return (ops::cast(x, DType::float32) - x.quant().zero_point) * x.quant().scale;
  if (node.is(ops::quantize_axis_op) || node.is(ops::dequantize_axis_op)) return composed_blocks(node);
  if (node.is(ops::dynamic_round_op)) return composed_dynamic_round(x);
  if (node.is(ops::cast_op) && x.dtype() == DType::uint4) {
    const Value numbers = unpacked_nibbles(x);
    return numbers ? ops::cast(numbers, node.dtype()) : numbers;
  }
  if (node.is(ops::flip_sign_op) && x.quant()) return converted(legalizer, x, node.dtype(), node.quant());
  if (node.is(ops::flip_sign_op)) return ops::cast(ops::cast(x, DType::int32) + 128, node.dtype());
  if (node.is(ops::table_op))
    return ops::gather(node.input(1), ops::cast(ops::cast(x, DType::uint8), DType::int32), {});
  const auto is_integer = [](DType dtype) { return !is_float(dtype) && dtype != DType::boolean; };
  if (node.is(ops::view_op) && x.dtype() != node.dtype() && bit_width(x.dtype()) == bit_width(node.dtype()) &&
      is_integer(x.dtype()) && is_integer(node.dtype()))
    return ops::view(ops::cast(x, node.dtype()), node.open_type());
  return {};
}

Value in_wider_dtype(Legalizer& legalizer, Value node) {
  for (const Op* op :
       {&ops::view_op, &ops::cast_op, &ops::quantize_op, &ops::scatter_op, &ops::scatter_elements_op}) {
    if (node.is(*op)) return {};
  }
  const auto [first, last] = data_operands(node);
  const DType own = node.input(first).dtype();
  const DType wide = is_float(own) ? DType::float32 : DType::int32;
  // Sizes fit 32 bits. Other 64-bit integers might not.
  const bool fits = is_float(own) || bit_width(own) < 32 || (own == DType::int64 && node->from_sizes);
  std::vector<Value> operands = node->inputs;
  const std::span data = std::span(operands).subspan(first, last - first);
  if (own == wide || own == DType::uint4 || !fits ||
      std::ranges::any_of(data, [&](Value x) { return x.dtype() != own; }))
    return {};
  if (own == DType::float64)
    legalizer.warn(node, "the runtime has no such operator for float64, so it computes in float32");
  for (Value& x : data) x = ops::cast(x, wide);
  const bool gives_positions = node.is(ops::argsort_op) || node.is(ops::max_pool_indices_op) ||
                               (node.is(ops::reduce_op) && node.attrs<ReduceAttrs>().kind >= Reduce::argmin);
  const bool compares = node.is(ops::binary_op) && node.attrs<BinaryAttrs>().kind >= Binary::equal;
  const DType result = gives_positions || compares || node.dtype() != own ? node.dtype() : wide;
  const Value y = node.is(ops::pad_op) ? ops::pad(operands[0], ops::padding_of(node).before,
                                                  passes::pad_after(node), passes::pad_value(node))
                                       : passes::rebuild(node, std::move(operands), {result, node.dims()});
  return ops::retag(ops::cast(y, node.dtype()), node.quant());
}

}  // namespace sprat::emit
