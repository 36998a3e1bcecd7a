// Whatever is computed element by element from one 8-bit tensor has only 256 outcomes, and becomes one table.
// Its entries are the same operators applied to every code, so no bit changes.
#include <algorithm>

#include "passes/passes.h"
#include "passes/rewrite.h"

namespace sprat::passes {
namespace {

bool is_retag(Value value) {
  return value.is(ops::view_op) && value.dims() == value.input(0).dims() && is_8_bit(value.input(0).dtype());
}

// The steps that `coded_source` looks through. A dequantize is no table by itself, since it is cheaper than
// one.
bool maps_codes(Value value) {
  return is_retag(value) || value.is(ops::table_op) || value.is(ops::flip_sign_op) ||
         (value.is(ops::dequantize_op) && is_8_bit(value.input(0).dtype()));
}

// A table swallows the steps before it, so no more than these few ever stand in a row.
constexpr int longest_chain = 6;

// The 8-bit tensor of which `value` is a function, or none.
Value coded_source(Value value) {
  for (int step = 0; step < longest_chain && maps_codes(value); ++step) value = value.input(0);
  return is_8_bit(value.dtype()) ? value : Value();
}

Value entries_of(Value value, Value source) {
  if (value == source) return ops::every_code(source);
  if (scalar_of(value)) {
    while (!value.is_constant()) value = value.input(0);
    return ops::reshape(ops::slice(value, filled_shape(value.rank(), 0), filled_shape(value.rank(), 1)), {1});
  }
  std::vector<Value> operands = value->inputs;
  for (Value& operand : std::span(operands).first(std::max<size_t>(elementwise_operands(value), 1))) {
    operand = entries_of(operand, source);
  }
  return rebuild(value, std::move(operands), value.open_type().with_shape({256}));
}

// Why a node's bits could differ between platforms, or its reference fail on a code that never comes.
const char* obstacle_to_table(Value node) {
  constexpr const char* unportable = "its function is not computed alike on every platform";
  if (node.is(ops::unary_op)) return is_reproducible(node.attrs<UnaryAttrs>().kind) ? nullptr : unportable;
  if (!node.is(ops::binary_op)) return nullptr;
  const Binary kind = node.attrs<BinaryAttrs>().kind;
  if (!is_reproducible(kind)) return unportable;
  const bool divides = kind >= Binary::divide && kind <= Binary::remainder;
  return divides && !is_float(node.dtype()) ? "it divides integers" : nullptr;
}

// How ONNX spells a table.
Value table_from_gather(Value node) {
  const Value entries = node.input(0);
  const Value positions = node.input(1);
  if (!entries.is_constant() || entries.dims() != Dims{256} || !positions.is(ops::cast_op)) return {};
  const DType codes = positions.input(0).dtype();
  const bool finds_its_byte =
      codes == DType::uint8 || (codes == DType::int8 && node.attrs<IndexAttrs>().wrap_negative != 0);
  const bool fits = is_8_bit(node.dtype()) || node.dtype() == DType::float32;
  return finds_its_byte && fits ? ops::table(positions.input(0), entries) : Value();
}

Value tabulate(Value node) {
  if (node.is(ops::gather_op)) return table_from_gather(node);
  const size_t count = elementwise_operands(node);
  if (count == 0 || (!is_8_bit(node.dtype()) && node.dtype() != DType::float32)) return {};
  Value source;
  for (const Value operand : std::span(node->inputs).first(count)) {
    if (scalar_of(operand)) continue;
    const Value own = operand.is_constant() ? Value() : coded_source(operand);
    if (!own || (source && own != source)) return {};
    source = own;
  }
  if (!source || source.dims() != node.dims()) return {};
  if (const char* reason = obstacle_to_table(node)) return decline("make_tables", node, reason);
  const bool follows_table = node.input(0).is(ops::table_op) && has_one_reader(node.input(0));
  const bool is_table = node.is(ops::table_op);
  if (maps_codes(node) && !follows_table && !is_table) return {};

  const Bytes entries = evaluate(entries_of(node, source));
  if (is_8_bit(node.dtype()) && entries.text() == evaluate(ops::every_code(source)).text()) {
    return ops::view(source, node.open_type());
  }
  if (is_table && node.input(0) == source) return {};
  return ops::table(source, node.graph().constant({node.dtype(), {256}, node.quant()}, entries));
}

}  // namespace

bool make_tables(Graph& graph) { return rewrite(graph, tabulate); }

}  // namespace sprat::passes
