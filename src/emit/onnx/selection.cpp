// Sorting, and picking elements by their values: a model's post-processing.
#include "emit/onnx/writer.h"
#include "ops/suppress.h"

namespace sprat::emit {
namespace {

// Whether `count` is how many elements of a mask are true.
bool counts(Dim count, Value mask) {
  const Graph& graph = mask.graph();
  for (size_t i = 0; i < graph.observed.size(); ++i) {
    if (graph.observations[i].sizes.size() != 1 || !same(graph.observations[i].sizes[0], count)) continue;
    const Value sum = passes::under_reshape(graph.observed[i]);
    if (!sum.is(ops::reduce_op) || sum.attrs<ReduceAttrs>().kind != Reduce::sum) continue;
    const Value terms = passes::under_reshape(sum.input(0));
    if (terms.is(ops::cast_op) && passes::under_reshape(terms.input(0)) == passes::under_reshape(mask))
      return true;
  }
  return false;
}

Written write_argsort(Writer& writer, Value node) {
  Message& message = writer.message;
  const Value x = node.input(0);
  const Shape order = identity_order(node.rank());
  const int64_t largest = node.attrs<ArgsortAttrs>().descending;
  Name keys = writer.stored(x);
  if (x.dtype() == DType::boolean && x.rank() == 1 && largest != 0 && counts(node.dims()[0], x))
    return {writer.reshaped(message.add("NonZero", {keys}), node), order};
  if (!is_float(x.dtype()) && bit_width(x.dtype()) < 32) keys = message.cast(keys, DType::int32);
  return {
      message.add("TopK", {keys, writer.numbers(Dims{node.dims().back()})}, {{"largest", largest}}, 2) + ".1",
      order};
}

// ONNX lists (image, class, box) in that order, the best box first. The primitive has a row for each class.
Written write_suppress(Writer& writer, Value node) {
  Message& message = writer.message;
  const Dims& dims = node.dims();
  const auto threshold = [&](size_t index) {
    return index < node->inputs.size() ? writer.reshaped(writer.stored(node.input(index)), Dims{1}) : Name();
  };
  const Name kept =
      message.add("NonMaxSuppression", {writer.stored(node.input(0)), writer.stored(node.input(1)),
                                        writer.numbers(Dims{dims[2]}), threshold(3), threshold(4)});
  const auto column = [&](int64_t index) {
    return message.add("Gather", {kept, message.scalar(index)}, {{"axis", int64_t{1}}});
  };
  const auto filled = [&](int64_t value, const Name& shape) {
    return message.add("Expand", {message.scalar(value), shape});
  };
  const auto sums_before = [&](const Name& terms) {
    return message.add("CumSum", {terms, message.scalar<int64_t>(0)}, {{"exclusive", int64_t{1}}});
  };
  const Name rows = message.add("Add", {message.add("Mul", {column(0), writer.size(dims[1])}), column(1)});
  const Name ones = filled(1, message.add("Shape", {rows}));
  const Name lengths =
      message.add("ScatterElements", {filled(0, writer.numbers(Dims{dims[0] * dims[1]})), rows, ones},
                  {{"reduction", std::string("add")}});
  const Name ranks =
      message.add("Sub", {sums_before(ones), message.add("Gather", {sums_before(lengths), rows})});
  const Name places = message.add("Add", {message.add("Mul", {rows, writer.size(dims[2])}), ranks});
  const Name all =
      message.add("ScatterElements", {filled(-1, writer.numbers(Dims{dims.elements()})), places, column(2)});
  return {writer.reshaped(all, node), identity_order(node.rank())};
}

constexpr Lowering selection_table[] = {{&ops::argsort_op, write_argsort},
                                        {&ops::suppress_op, write_suppress}};

}  // namespace

std::span<const Lowering> selection_lowerings() { return selection_table; }

}  // namespace sprat::emit
