// The primitives that move elements or make them from nothing.
#include <algorithm>

#include "emit/moves.h"
#include "emit/onnx/writer.h"
#include "ops/elements.h"
#include "ops/sizes.h"

namespace sprat::emit {
namespace {

Written in_order(const Name& tensor, Value node) { return {tensor, identity_order(node.rank())}; }

// Codes that are moved go through reals, as other runtimes expect. 32-bit ones would not come back.
bool moves_reals(Value node) { return node.quant() && bit_width(node.dtype()) <= 16 && !node.is_constant(); }

Name operand(Writer& writer, Value node, Value x, const Shape& order) {
  return moves_reals(node) ? writer.real(x, order) : writer.stored(x, order);
}

Name operand(Writer& writer, Value node) {
  return operand(writer, node, node.input(0), identity_order(node.input(0).rank()));
}

Written moved(Writer& writer, Value node, const Name& tensor, const Shape& order) {
  return moves_reals(node) ? writer.finish(node, tensor, order) : Written{tensor, order};
}

Written moved(Writer& writer, Value node, const Name& tensor) {
  return moved(writer, node, tensor, identity_order(node.rank()));
}

Written write_sizes(Writer& writer, Value node) {
  std::vector<Dim> elements;
  for (size_t i = 0; i < node->attributes.size(); ++i) elements.push_back(node->word(i));
  const Name vector = writer.numbers(elements);
  return in_order(node.rank() == 1 ? vector : writer.reshaped(vector, node), node);
}

// 0, 1, ... as int64.
Name range(Writer& writer, Dim count) {
  return writer.message.add(
      "Range", {writer.message.scalar<int64_t>(0), writer.size(count), writer.message.scalar<int64_t>(1)});
}

Written write_iota(Writer& writer, Value node) {
  Message& message = writer.message;
  const auto& [start, step] = node.attrs<IotaAttrs>();
  const DType dtype = is_float(node.dtype()) ? DType::float64 : DType::int64;
  Name y = range(writer, node.dims()[0]);
  if (dtype != DType::int64) y = message.cast(y, dtype);
  if (step != 1) y = message.add("Mul", {y, writer.number(dtype, double{step})});
  if (start != 0) y = message.add("Add", {y, writer.number(dtype, double{start})});
  return in_order(dtype == node.dtype() ? y : message.cast(y, node.dtype()), node);
}

// Integers as narrower ones, the lowest bits first. A cast drops the higher. uint4 is held as uint8.
Written write_pieces(Writer& writer, Value node) {
  Message& message = writer.message;
  const Value x = node.input(0);
  const auto is_integer = [](DType dtype) { return !is_float(dtype) && dtype != DType::boolean; };
  if (!is_integer(x.dtype()) || !is_integer(node.dtype()))
    fail(Code::unsupported, "ONNX cannot see {} as {}", x.dtype(), node.dtype());
  std::vector<uint64_t> shifts;
  for (int bit = 0; bit < bit_width(x.dtype()); bit += bit_width(node.dtype())) shifts.push_back(bit);
  const Name column = message.cast(writer.reshaped(writer.stored(x), Dims{-1, 1}), DType::uint64);
  Name pieces =
      message.add("BitShift", {column, writer.stored(x.graph().constant({std::ssize(shifts)}, shifts))},
                  {{"direction", std::string("RIGHT")}});
  const bool is_packed = node.dtype() == DType::uint4;
  pieces = message.cast(pieces, is_packed ? DType::uint8 : node.dtype());
  if (is_packed) pieces = message.add("Mod", {pieces, message.scalar<uint8_t>(16)});
  return in_order(writer.reshaped(pieces, node), node);
}

Written write_view(Writer& writer, Value node) {
  const Value x = node.input(0);
  if (x.dtype() != node.dtype() && !(is_8_bit(x.dtype()) && is_8_bit(node.dtype())))
    return write_pieces(writer, node);
  const auto retyped = [&](const Name& tensor) {
    return x.dtype() == node.dtype() ? tensor : writer.message.cast(tensor, node.dtype());
  };
  const Shape order = writer.order_for(node, 1);
  if (same(node.dims(), x.dims())) return {retyped(writer.stored(x, order)), order};
  const Shape source =
      keeps_element_order(as_stored(x.dims(), order), order) ? order : identity_order(x.rank());
  if (x.dtype() != node.dtype() || x.quant() != node.quant())
    return in_order(retyped(writer.reshaped(writer.stored(x, source), node)), node);
  return moved(writer, node, writer.reshaped(operand(writer, node, x, source), node));
}

Written write_transpose(Writer& writer, Value node) {
  const Shape order = writer.order_for(node, 1);
  return {writer.stored(node.input(0), order), permuted(order, node.attrs<TransposeAttrs>().order)};
}

Written write_cut(Writer& writer, Value node, const Cut& cut) {
  const Shape order = writer.order_for(node, 1);
  Dims ends = node.dims();
  for (int axis = 0; axis < node.rank(); ++axis) {
    const Dim whole = node.input(0).dims()[axis];
    const Dim end = cut.starts[axis] + node.dims()[axis] * cut.steps[axis];
    // Going backwards it counts from the axis's end, so that it can lie before the first element.
    ends[axis] = cut.steps[axis] < 0 ? end - whole : same(end, whole) ? Dim(INT64_MAX) : end;
  }
  const Name x = operand(writer, node, node.input(0), order);
  return moved(writer, node,
               writer.message.add("Slice", {x, writer.numbers(cut.starts), writer.numbers(ends),
                                            writer.numbers(order), writer.numbers(cut.steps)}),
               order);
}

Written write_strided(Writer& writer, Value node) {
  if (const std::optional<Cut> cut = cut_of(node)) return write_cut(writer, node, *cut);
  Message& message = writer.message;
  const auto [offset, strides] = ops::strides_of(node);
  if (const std::optional<Dims> repeated = repeated_shape(node)) {
    const Name x = writer.reshaped(operand(writer, node), *repeated);
    return moved(writer, node, message.add("Expand", {x, writer.numbers(node.dims())}));
  }
  Name positions = writer.size(offset);
  for (int axis = 0; axis < node.rank(); ++axis) {
    const Name steps = message.add("Mul", {range(writer, node.dims()[axis]), writer.size(strides[axis])});
    positions = message.add("Add", {message.add("Unsqueeze", {positions, message.integers({-1})}), steps});
  }
  return moved(writer, node,
               message.add("Gather", {writer.reshaped(operand(writer, node), Dims{-1}), positions}));
}

Written write_concat(Writer& writer, Value node) {
  const Shape order = writer.order_for(node, node->inputs.size());
  std::vector<Name> parts;
  for (const Value part : node->inputs) parts.push_back(operand(writer, node, part, order));
  return moved(writer, node,
               writer.message.add("Concat", parts, {{"axis", order[node.attrs<ConcatAttrs>().axis]}}), order);
}

Written write_pad(Writer& writer, Value node) {
  const Shape order = writer.order_for(node, 1);
  const Padding padding = ops::padding_of(node);
  std::vector<Dim> amounts;
  for (const Dims& side : {padding.before, passes::pad_after(node)}) {
    for (const Dim amount : as_stored(side, order)) amounts.push_back(amount);
  }
  const Name value = moves_reals(node)
                         ? writer.number(DType::float32, (passes::pad_value(node) - node.quant().zero_point) *
                                                             node.quant().scale)
                         : writer.message.constant(node.dtype(), {},
                                                   Bytes::copy_of(&padding.element, byte_size(node.dtype())));
  return moved(writer, node,
               writer.message.add(
                   "Pad", {operand(writer, node, node.input(0), order), writer.numbers(amounts), value}),
               order);
}

Written write_gather(Writer& writer, Value node) {
  const char* type = node.is(ops::gather_op) ? "Gather" : "GatherElements";
  return moved(writer, node,
               writer.message.add(type, {operand(writer, node), writer.stored(node.input(1))},
                                  {{"axis", node.attrs<IndexAttrs>().axis}}));
}

// `indices` and `updates` have one shape, of x's rank.
Written scatter(Writer& writer, Value node, const Name& indices, const Name& updates) {
  const auto& attrs = node.attrs<IndexAttrs>();
  const std::string reduction = attrs.accumulate == 0                 ? "none"
                                : attrs.reduction == Binary::add      ? "add"
                                : attrs.reduction == Binary::multiply ? "mul"
                                : attrs.reduction == Binary::minimum  ? "min"
                                                                      : "max";
  return in_order(writer.message.add("ScatterElements", {writer.stored(node.input(0)), indices, updates},
                                     {{"axis", attrs.axis}, {"reduction", reduction}}),
                  node);
}

Written write_scatter(Writer& writer, Value node) {
  const int64_t axis = node.attrs<IndexAttrs>().axis;
  const Dim count = node.input(1).elements();
  const Dims spread = with_dim(node.dims(), axis, count);
  const Name line = writer.reshaped(writer.stored(node.input(1)),
                                    with_dim(Dims(filled_shape(node.rank(), 1)), axis, count));
  const Name updates = writer.reshaped(writer.stored(node.input(2)), spread);
  return scatter(writer, node, writer.message.add("Expand", {line, writer.numbers(spread)}), updates);
}

Written write_scatter_elements(Writer& writer, Value node) {
  const Name starts = writer.message.integers(Integers(static_cast<size_t>(node.rank())));
  const Name ends = writer.numbers(node.input(1).dims());
  return scatter(writer, node, writer.stored(node.input(1)),
                 writer.message.add("Slice", {writer.stored(node.input(2)), starts, ends}));
}

constexpr Lowering layout_table[] = {
    {&ops::sizes_op, write_sizes},     {&ops::iota_op, write_iota},
    {&ops::view_op, write_view},       {&ops::transpose_op, write_transpose},
    {&ops::slice_op, write_strided},   {&ops::strided_op, write_strided},
    {&ops::concat_op, write_concat},   {&ops::pad_op, write_pad},
    {&ops::gather_op, write_gather},   {&ops::gather_elements_op, write_gather},
    {&ops::scatter_op, write_scatter}, {&ops::scatter_elements_op, write_scatter_elements},
};

}  // namespace

std::span<const Lowering> layout_lowerings() { return layout_table; }

}  // namespace sprat::emit
