// A clamp, of floats or of codes, becomes the bounds of the node before it.
#include "ops/elements.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace sprat::passes {
namespace {

template <class Attrs>
Value bounded(Value node, const Bounds& bounds) {
  Attrs attrs = node.attrs<Attrs>();
  attrs.bounds = then(attrs.bounds, bounds);
  return with_attrs(node, attrs);
}

bool has_bounds(Value node) {
  return is_layer(node) || node.is(ops::dynamic_linear_op) || node.is(ops::binary_op) ||
         node.is(ops::quantized_binary_op) || node.is(ops::max_pool_op) || node.is(ops::avg_pool_op);
}

Value fold_clamp(Value node) {
  const Value x = node.input(0);
  if (!has_bounds(x) && !is_unary(x, Unary::clamp)) return {};
  const std::optional<Bounds> bounds = clamp_of(node);
  if (!bounds) return {};
  if (x.is(ops::unary_op)) return ops::clamp(x.input(0), then(*clamp_of(x), *bounds));
  if (!has_one_reader(x)) return decline("fold_clamps", x, "its result is also read without the clamp");
  if (is_layer(x)) return bounded<ConvAttrs>(x, *bounds);
  if (x.is(ops::dynamic_linear_op)) return bounded<DynamicLinearAttrs>(x, *bounds);
  if (x.is(ops::binary_op)) return bounded<BinaryAttrs>(x, *bounds);
  if (x.is(ops::quantized_binary_op)) return bounded<QuantizedBinaryAttrs>(x, *bounds);
  return bounded<PoolAttrs>(x, *bounds);
}

}  // namespace

std::optional<Bounds> clamp_of(Value node) {
  if (is_unary(node, Unary::clamp) && is_float(node.dtype())) {
    return Bounds{node.attrs<UnaryAttrs>().alpha, node.attrs<UnaryAttrs>().beta};
  }
  if (!node.is(ops::table_op) || !holds_codes(node) || node.open_type() != node.input(0).open_type()) {
    return std::nullopt;
  }
  const std::vector<double> entries = elements_of(node.input(1));
  const auto [lowest, highest] = std::ranges::minmax(entries);
  const CodeRange codes = code_range(node.dtype());
  for (int code = codes.min; code <= codes.max; ++code) {
    if (entries[code & 255] != std::clamp<double>(code, lowest, highest)) return std::nullopt;
  }
  return bounds_of_codes({static_cast<int32_t>(lowest), static_cast<int32_t>(highest)}, node.open_type());
}

bool fold_clamps(Graph& graph) { return rewrite(graph, fold_clamp); }

}  // namespace sprat::passes
