#include "passes/rewrite.h"

#include "base/failure.h"
#include "ops/elements.h"
#include "ops/suppress.h"

namespace sprat::passes {
namespace {

// Takes a node's reads away from its operands, and so on for those that nobody reads any more.
void release(Value node) {
  node->uses = 0;
  for (std::vector<Value> unread = {node}; !unread.empty();) {
    const Value value = unread.back();
    unread.pop_back();
    for (const Value operand : value->inputs) {
      if (--operand->uses == 0) unread.push_back(operand);
    }
  }
}

bool has_count(Value node) {
  const auto counts = [](Value x) { return x->open && x->dims.has_count(); };
  return node.graph().has_open_nodes() && (counts(node) || std::ranges::any_of(node->inputs, counts));
}

}  // namespace

bool rewrite(Graph& graph, const Rule& rule) {
  const std::vector<Value> order = graph.schedule();
  std::vector<Value> replacements(graph.node_count());
  const auto update = [&](Value& value) {
    if (value && replacements[value->id]) value = replacements[value->id];
  };
  bool changed = false;
  for (const Value node : order) {
    if (node.is_constant() || node->inputs.empty()) continue;
    std::ranges::for_each(node->inputs, update);
    graph.continue_layer(node);
    const bool became_constant = !node->open && std::ranges::all_of(node->inputs, &Value::is_constant);
    // A rule would put guards on a count, which cost more than it gains.
    if (!became_constant && has_count(node)) continue;
    const Value result = became_constant ? rebuild(node, node->inputs, node.open_type()) : rule(node);
    if (!result || result == node) continue;
    if (result.open_type() != node.open_type()) {
      fail(Code::internal, "a pass changed the type of {}, a {}", graph.layer_name(node), node->op->name);
    }
    replacements[node->id] = result;
    result->uses += node->uses;
    release(node);
    changed = true;
  }
  std::ranges::for_each(graph.observed, update);
  std::ranges::for_each(graph.outputs, update);
  for (State& state : graph.states) update(state.after);
  return changed;
}

Value decline(const char* pass, Value node, std::string reason) {
  node.graph().declined.push_back({pass, node.graph().layer_name(node), std::move(reason)});
  return {};
}

Value rebuild(Value node, std::vector<Value> operands, const OpenType& type) {
  node.graph().continue_layer(node);
  if (node.is(ops::view_op)) return ops::view(operands[0], type);
  return node.graph().add_like(node, std::move(operands), type);
}

std::vector<Value> with_first(Value node, Value first) {
  std::vector<Value> operands = node->inputs;
  operands[0] = first;
  return operands;
}

bool is_unary(Value value, Unary kind) {
  return value.is(ops::unary_op) && value.attrs<UnaryAttrs>().kind == kind;
}

bool is_binary(Value value, Binary kind) {
  return value.is(ops::binary_op) && value.attrs<BinaryAttrs>().kind == kind &&
         value.attrs<BinaryAttrs>().bounds.unbounded();
}

bool is_layer(Value value) { return value.is(ops::conv_op) || value.is(ops::linear_op); }

size_t elementwise_operands(Value node) {
  // Packed elements cannot be moved about.
  if (node->inputs.empty() || node.dtype() == DType::uint4 || node.input(0).dtype() == DType::uint4) return 0;
  if (node.is(ops::table_op)) return 1;
  for (const Op* op : {&ops::unary_op, &ops::binary_op, &ops::where_op, &ops::cast_op, &ops::quantize_op,
                       &ops::dequantize_op, &ops::quantized_binary_op, &ops::flip_sign_op}) {
    if (node.is(*op)) return node->inputs.size();
  }
  return 0;
}

bool only_moves_elements(Value node) {
  if (node.is(ops::view_op)) return under_reshape(node) != node;
  if (node.is(ops::resize_op)) return node.attrs<ResizeAttrs>().interpolation == Interpolation::nearest;
  return node.is(ops::transpose_op) || node.is(ops::slice_op) || node.is(ops::strided_op) ||
         node.is(ops::gather_op) || node.is(ops::gather_elements_op);
}

bool jumps(Value node) {
  if (node.is(ops::unary_op)) {
    const Unary kind = node.attrs<UnaryAttrs>().kind;
    return kind == Unary::sign || kind == Unary::logical_not || (kind >= Unary::ceil && kind <= Unary::trunc);
  }
  if (node.is(ops::binary_op)) {
    const Binary kind = node.attrs<BinaryAttrs>().kind;
    return kind >= Binary::equal || (kind >= Binary::trunc_divide && kind <= Binary::remainder);
  }
  if (node.is(ops::cast_op)) return !is_float(node.dtype());
  if (node.is(ops::reduce_op)) return node.attrs<ReduceAttrs>().kind >= Reduce::argmin;
  return node.is(ops::argsort_op) || node.is(ops::max_pool_indices_op) || node.is(ops::suppress_op);
}

Value under_reshape(Value value) {
  const bool reshapes = value.is(ops::view_op) && value.input(0).dtype() == value.dtype() &&
                        value.input(0).quant() == value.quant();
  return reshapes ? value.input(0) : value;
}

std::optional<double> scalar_of(Value value) {
  // Deeper recipes are not worth a look from each of their readers.
  constexpr int deepest = 8;
  if ((!value.is_constant() && !value->from_sizes) || value.is_empty()) return std::nullopt;
  for (int depth = 0; !value.is_constant() || value.elements() > 1; ++depth) {
    if (depth == deepest || !only_moves_elements(value)) return std::nullopt;
    // Indices from sizes may be out of range, which must fail the run.
    if (!value.is_constant() && value->inputs.size() > 1) return std::nullopt;
    value = value.input(0);
  }
  if (value.is_empty()) return std::nullopt;
  return elements_of(value)[0];
}

std::vector<double> elements_of(Value constant) {
  const Bytes bytes = evaluate(constant);
  std::vector<double> values(static_cast<size_t>(constant.type().elements()));
  load({constant.type(), const_cast<std::byte*>(bytes.data())}, 0, 1, std::ssize(values), values.data());
  return values;
}

double pad_value(Value pad) {
  int64_t element = ops::padding_of(pad).element;
  alignas(int64_t) std::byte bytes[sizeof element];
  std::memcpy(bytes, &element, sizeof element);
  return load_one<double>({{pad.dtype()}, bytes}, 0);
}

Dims pad_after(Value pad) {
  const Dims before = ops::padding_of(pad).before;
  Dims after = pad.dims();
  for (int axis = 0; axis < pad.rank(); ++axis) {
    after[axis] -= before[axis] + pad.input(0).dims()[axis];
  }
  return after;
}

Bounds then(const Bounds& first, const Bounds& second) {
  const Clamp<double> clamp(second);
  return {clamp(first.min), clamp(first.max)};
}

Bounds bounds_of_codes(CodeRange range, const OpenType& type) {
  const auto real = [&](int32_t code) { return (code - type.quant.zero_point) * double{type.quant.scale}; };
  Bounds bounds;
  if (range.min > code_range(type.dtype).min) bounds.min = real(range.min);
  if (range.max < code_range(type.dtype).max) bounds.max = real(range.max);
  return bounds;
}

}  // namespace sprat::passes
