#include "passes/exposure.h"

#include <algorithm>

#include "ops/attention.h"
#include "ops/channelwise.h"
#include "ops/fake_quantize.h"
#include "passes/rewrite.h"

namespace sprat::passes {
namespace {

// At the edge of its domain, or at a pole.
bool is_singular(Unary kind) {
  constexpr Unary kinds[] = {Unary::reciprocal, Unary::sqrt,  Unary::rsqrt, Unary::log,
                             Unary::log2,       Unary::log10, Unary::log1p, Unary::asin,
                             Unary::acos,       Unary::acosh, Unary::atanh};
  return std::ranges::count(kinds, kind) != 0;
}

bool tells_last_bits(Value node, size_t operand) {
  if (jumps(node)) return true;
  if (node.is(ops::unary_op)) return is_singular(node.attrs<UnaryAttrs>().kind);
  if (!node.is(ops::binary_op)) return false;
  const Binary kind = node.attrs<BinaryAttrs>().kind;
  return (kind == Binary::divide && operand == 1) || kind == Binary::pow || kind == Binary::atan2;
}

bool multiplies_matrices(Value node) {
  return is_layer(node) || node.is(ops::matmul_op) || node.is(ops::dynamic_linear_op) ||
         node.is(ops::attention_op);
}

Exposure exposure_of_operand(Value node, size_t operand, Exposure own) {
  if (tells_last_bits(node, operand)) return Exposure::direct;
  if (node.is(ops::layer_norm_op) || node.is(ops::variance_op)) return Exposure::behind_layers;
  if (!is_float(node.dtype()) || node.is(ops::fake_quantize_op)) return Exposure::none;
  return multiplies_matrices(node) ? std::min(own, Exposure::behind_layers) : own;
}

}  // namespace

std::vector<Exposure> exposures(const Graph& graph, std::span<const Value> order) {
  std::vector<Exposure> found(graph.node_count());
  // What happens on the other side of a sub-program's edge is unknown.
  for (const Value value : graph.observed) found[value->id] = Exposure::direct;
  for (const Value value : graph.is_body ? graph.outputs : std::vector<Value>())
    found[value->id] = Exposure::direct;
  for (auto node = order.rbegin(); node != order.rend(); ++node) {
    for (size_t i = 0; i < (*node)->inputs.size(); ++i) {
      Exposure& exposure = found[node->input(i)->id];
      exposure = std::max(exposure, exposure_of_operand(*node, i, found[(*node)->id]));
    }
  }
  return found;
}

}  // namespace sprat::passes
