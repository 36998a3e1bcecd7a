// The fixed-point routines that a .tflite file needs even when it follows LiteRT. ONNX has no such
// arithmetic, so a result may be one step off at a tie.
#include "emit/onnx/writer.h"
#include "ops/routine_table.h"

namespace sprat::emit {
namespace {

Written write_rescale(Writer& writer, Value node) {
  Message& message = writer.message;
  const Value terms = ops::cast(node.input(1), DType::float64);
  const auto row = [&](int64_t index) {
    const Value own = ops::slice_axis(terms, 0, index, 1);
    return ops::reshape(own, terms.elements() == 3 ? Dims() : Dims{own.elements()});
  };
  if (!terms.is_constant()) fail(Code::unsupported, "ONNX cannot rescale by factors that are not constant");
  const Value powers = ops::binary(Binary::pow, ops::full(node.graph(), {DType::float64}, 2),
                                   ops::binary(Binary::subtract, row(2), 31));
  Name y =
      message.add("Add", {message.cast(writer.stored(node.input(0)), DType::float64), writer.stored(row(0))});
  y = message.add("Round",
                  {message.add("Mul", {y, writer.stored(ops::binary(Binary::multiply, row(1), powers))})});
  y = message.add("Add", {y, writer.number(DType::float64, node.quant().zero_point)});
  const CodeRange range = ops::rescaled_range(node);
  y = writer.clamped(y, DType::float64, {static_cast<double>(range.min), static_cast<double>(range.max)});
  return {message.cast(y, node.dtype()), identity_order(node.rank())};
}

Written write_sum_codes(Writer& writer, Value node) {
  const Name codes = writer.message.cast(writer.stored(node.input(0)), DType::int32);
  return {writer.message.add("ReduceSum", {codes, writer.message.integers({1})}, {{"keepdims", int64_t{0}}}),
          identity_order(node.rank())};
}

}  // namespace

std::span<const Lowering> routine_lowerings() {
  static const Lowering table[] = {{&routine_with(RoutineId::rescale).op, write_rescale},
                                   {&routine_with(RoutineId::sum_codes).op, write_sum_codes}};
  return table;
}

}  // namespace sprat::emit
