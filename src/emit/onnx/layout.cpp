// The primitives that move elements or make them from nothing.
#include <algorithm>
#include <cmath>

#include "base/checked.h"
#include "emit/onnx/writer.h"
#include "ops/elements.h"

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

// An int64 vector of one element as a scalar of another type.
Name as_scalar(Writer& writer, const Name& vector, DType dtype) {
  const Name scalar = writer.message.add("Squeeze", {vector});
  return dtype == DType::int64 ? scalar : writer.message.cast(scalar, dtype);
}

int64_t whole_number(const Writer& writer, double value) {
  if (value != std::floor(value) || std::abs(value) > max_elements) writer.varies();
  return static_cast<int64_t>(value);
}

// One that differs between the traces holds sizes.
Written write_constant(Writer& writer, Value node) {
  if (node.type().elements() > Shape::max_rank ||
      !writer.traces.always(node, [&](Value twin) { return twin.shape() == node.shape(); }))
    writer.varies();
  const Name vector = writer.numbers(node, [&](Value twin) {
    Shape numbers;
    for (const double each : passes::elements_of(twin)) numbers.push_back(whole_number(writer, each));
    return numbers;
  });
  return in_order(writer.message.cast(writer.reshaped(vector, node), node.dtype()), node);
}

// 0, 1, ... as int64.
Name range(Writer& writer, Value node, const std::function<int64_t(Value)>& count) {
  const Name limit =
      as_scalar(writer, writer.numbers(node, [&](Value twin) { return Shape{count(twin)}; }), DType::int64);
  return writer.message.add("Range",
                            {writer.message.scalar<int64_t>(0), limit, writer.message.scalar<int64_t>(1)});
}

Written write_iota(Writer& writer, Value node) {
  Message& message = writer.message;
  const DType dtype = is_float(node.dtype()) ? DType::float64 : DType::int64;
  const auto parameter = [&](Real IotaAttrs::* field) {
    const auto read = [&](Value twin) { return double{twin.attrs<IotaAttrs>().*field}; };
    if (writer.traces.always(node, [&](Value twin) { return read(twin) == read(node); }))
      return writer.number(dtype, read(node));
    return as_scalar(
        writer, writer.numbers(node, [&](Value twin) { return Shape{whole_number(writer, read(twin))}; }),
        dtype);
  };
  const Name counted = message.cast(range(writer, node, [](Value twin) { return twin.shape()[0]; }), dtype);
  const Name scaled = message.add("Mul", {counted, parameter(&IotaAttrs::step)});
  return in_order(message.cast(message.add("Add", {scaled, parameter(&IotaAttrs::start)}), node.dtype()),
                  node);
}

Written write_view(Writer& writer, Value node) {
  const Value x = node.input(0);
  if (x.dtype() != node.dtype() && !(is_8_bit(x.dtype()) && is_8_bit(node.dtype())))
    fail(Code::unsupported, "ONNX cannot see {} as {}", x.dtype(), node.dtype());
  const auto retyped = [&](const Name& tensor) {
    return x.dtype() == node.dtype() ? tensor : writer.message.cast(tensor, node.dtype());
  };
  const Shape order = writer.order_for(node, 1);
  if (writer.traces.always(node, [](Value twin) { return twin.shape() == twin.input(0).shape(); }))
    return {retyped(writer.stored(x, order)), order};
  const bool needs_no_transpose = writer.traces.always(
      x, [&](Value twin) { return keeps_element_order(as_stored(twin.shape(), order), order); });
  const Shape source = needs_no_transpose ? order : identity_order(x.rank());
  if (x.type() != node.type().with_shape(x.shape()))
    return in_order(retyped(writer.reshaped(writer.stored(x, source), node)), node);
  return moved(writer, node, writer.reshaped(operand(writer, node, x, source), node));
}

Written write_transpose(Writer& writer, Value node) {
  const Shape order = writer.order_for(node, 1);
  return {writer.stored(node.input(0), order), permuted(order, node.attrs<TransposeAttrs>().order)};
}

struct Cut {
  Shape starts;
  Shape steps;
};

// A slice, or a `strided` that only takes evenly spaced positions along each axis.
std::optional<Cut> cut_of(Value node) {
  const Shape& whole = node.input(0).shape();
  Cut cut = {whole, filled_shape(whole.rank(), 1)};
  if (node.is(ops::slice_op)) return Cut{node.attrs<SliceAttrs>().starts, cut.steps};
  if (node.rank() != whole.rank() || whole.elements() == 0) return {};
  const auto& [offset, strides] = node.attrs<StridedAttrs>();
  const Shape dense = dense_strides(whole);
  for (int axis = 0; axis < whole.rank(); ++axis) {
    cut.starts[axis] = offset / dense[axis] % whole[axis];
    if (node.shape()[axis] == 1) continue;
    cut.steps[axis] = strides[axis] / dense[axis];
    const int64_t last = cut.starts[axis] + cut.steps[axis] * (node.shape()[axis] - 1);
    if (strides[axis] == 0 || strides[axis] % dense[axis] != 0 || last < 0 || last >= whole[axis]) return {};
  }
  return cut;
}

Written write_slice(Writer& writer, Value node) {
  const Shape order = writer.order_for(node, 1);
  const auto starts = [](Value twin) { return cut_of(twin)->starts; };
  const auto steps = [](Value twin) { return cut_of(twin)->steps; };
  // An end that is always the axis's own is written as such, whatever its size.
  const auto ends = [&](Value twin) {
    Shape result = twin.shape();
    for (int axis = 0; axis < twin.rank(); ++axis) {
      const auto beyond = [&](Value each) {
        return starts(each)[axis] + steps(each)[axis] * each.shape()[axis];
      };
      const bool to_the_end = writer.traces.always(
          node, [&](Value each) { return beyond(each) < 0 || beyond(each) >= each.input(0).shape()[axis]; });
      if (!to_the_end && beyond(twin) < 0) writer.varies();
      result[axis] = !to_the_end ? beyond(twin) : steps(twin)[axis] > 0 ? INT64_MAX : INT64_MIN;
    }
    return result;
  };
  const Name x = operand(writer, node, node.input(0), order);
  return moved(
      writer, node,
      writer.message.add("Slice", {x, writer.numbers(node, starts), writer.numbers(node, ends),
                                   writer.message.integers(integers_of(order)), writer.numbers(node, steps)}),
      order);
}

// The shape that a `strided` repeats, with 1 along each axis that it does not move on.
Shape repeated_shape(Value node) {
  Shape shape = node.shape();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (node.attrs<StridedAttrs>().strides[axis] == 0) shape[axis] = 1;
  }
  return shape;
}

bool is_broadcast(Value node) {
  const Shape shape = repeated_shape(node);
  return shape.elements() == node.input(0).type().elements() &&
         node.attrs<StridedAttrs>().strides == broadcast_strides(shape);
}

Written write_strided(Writer& writer, Value node) {
  Message& message = writer.message;
  if (writer.traces.always(node, [](Value twin) { return cut_of(twin).has_value(); }))
    return write_slice(writer, node);
  if (writer.traces.always(node, is_broadcast)) {
    const Name x = writer.reshaped(operand(writer, node), node, repeated_shape);
    return moved(writer, node, message.add("Expand", {x, writer.numbers(node, &Value::shape)}));
  }
  Name positions = as_scalar(
      writer, writer.numbers(node, [](Value twin) { return Shape{twin.attrs<StridedAttrs>().offset}; }),
      DType::int64);
  for (int axis = 0; axis < node.rank(); ++axis) {
    const Name stride =
        writer.numbers(node, [&](Value twin) { return Shape{twin.attrs<StridedAttrs>().strides[axis]}; });
    const Name steps =
        message.add("Mul", {range(writer, node, [&](Value twin) { return twin.shape()[axis]; }), stride});
    positions = message.add("Add", {message.add("Unsqueeze", {positions, message.integers({-1})}), steps});
  }
  return moved(writer, node,
               message.add("Gather", {message.add("Reshape", {operand(writer, node), message.integers({-1})}),
                                      positions}));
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
  const Name before =
      writer.numbers(node, [&](Value twin) { return as_stored(twin.attrs<PadAttrs>().before, order); });
  const Name after =
      writer.numbers(node, [&](Value twin) { return as_stored(passes::pad_after(twin).pinned(), order); });
  const Name value =
      moves_reals(node)
          ? writer.number(DType::float32,
                          (passes::pad_value(node) - node.quant().zero_point) * node.quant().scale)
          : writer.message.constant(node.dtype(), {},
                                    Bytes::copy_of(&node.attrs<PadAttrs>().element, byte_size(node.dtype())));
  const Name amounts = writer.message.add("Concat", {before, after}, {{"axis", int64_t{0}}});
  return moved(writer, node,
               writer.message.add("Pad", {operand(writer, node, node.input(0), order), amounts, value}),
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
  const std::string reduction = attrs.accumulate != 0 ? "add" : "none";
  return in_order(writer.message.add("ScatterElements", {writer.stored(node.input(0)), indices, updates},
                                     {{"axis", attrs.axis}, {"reduction", reduction}}),
                  node);
}

Written write_scatter(Writer& writer, Value node) {
  const int64_t axis = node.attrs<IndexAttrs>().axis;
  const auto count = [](Value twin) { return twin.input(1).type().elements(); };
  const auto spread = [&](Value twin) { return with_dim(twin.shape(), axis, count(twin)); };
  const Name line = writer.reshaped(writer.stored(node.input(1)), node, [&](Value twin) {
    return with_dim(filled_shape(twin.rank(), 1), axis, count(twin));
  });
  const Name updates = writer.reshaped(writer.stored(node.input(2)), node, spread);
  return scatter(writer, node, writer.message.add("Expand", {line, writer.numbers(node, spread)}), updates);
}

Written write_scatter_elements(Writer& writer, Value node) {
  const Name starts = writer.message.integers(Integers(static_cast<size_t>(node.rank())));
  const Name ends = writer.numbers(node.input(1), &Value::shape);
  return scatter(writer, node, writer.stored(node.input(1)),
                 writer.message.add("Slice", {writer.stored(node.input(2)), starts, ends}));
}

constexpr Lowering layout_table[] = {
    {&constant_op, write_constant},    {&ops::iota_op, write_iota},
    {&ops::view_op, write_view},       {&ops::transpose_op, write_transpose},
    {&ops::slice_op, write_slice},     {&ops::strided_op, write_strided},
    {&ops::concat_op, write_concat},   {&ops::pad_op, write_pad},
    {&ops::gather_op, write_gather},   {&ops::gather_elements_op, write_gather},
    {&ops::scatter_op, write_scatter}, {&ops::scatter_elements_op, write_scatter_elements},
};

}  // namespace

std::span<const Lowering> layout_lowerings() { return layout_table; }

}  // namespace sprat::emit
