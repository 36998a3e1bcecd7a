// Dynamically quantized layers that read the same input, as those for queries, keys and values do, become one
// layer and slices of its result. The input is then quantized once, and the threads meet once. Float layers
// have nothing to share, and would only pay for the slices.
//
// The gain is largest for one row, but all plans must choose alike, or the weights would be packed twice. So
// it is done where most calls have one row: for 4-bit weights, and wherever there is a cache.
#include <algorithm>
#include <map>

#include "ops/attention.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace sprat::passes {
namespace {

bool can_join(Value node, bool has_cache) {
  if (!node.is(ops::dynamic_linear_op) || node->inputs.size() != 4 || node.is_constant() ||
      !node.attrs<DynamicLinearAttrs>().bounds.unbounded() ||
      !std::ranges::all_of(std::span(node->inputs).subspan(1), &Value::is_constant)) {
    return false;
  }
  const Value weights = node.input(1);
  return weights.dtype() == DType::uint4 ? weights.is(constant_op) && weights.shape()[1] % 2 == 0 : has_cache;
}

// Nibbles are joined as bytes.
Value joined_weights(std::vector<Value> parts) {
  if (parts[0].dtype() != DType::uint4) return ops::concat(parts, 0);
  const int64_t depth = parts[0].shape()[1];
  for (Value& part : parts)
    part = part.graph().constant({DType::uint8, {part.shape()[0], depth / 2}}, evaluate(part));
  const Value bytes = ops::concat(parts, 0);
  return ops::view(bytes, {DType::uint4, {bytes.shape()[0], depth}});
}

Value joined_layer(Value x, const std::vector<Value>& layers) {
  std::vector<Value> weights;
  std::vector<Value> biases;
  std::vector<Value> scales;
  for (const Value layer : layers) {
    weights.push_back(layer.input(1));
    biases.push_back(layer.input(2));
    scales.push_back(ops::stored_scales(layer));
  }
  return ops::dynamic_linear(x, joined_weights(weights), ops::cast(ops::concat(scales, 0), DType::float32),
                             ops::concat(biases, 0));
}

}  // namespace

bool join_projections(Graph& graph) {
  const std::vector<Value> order = graph.schedule();
  // Elementwise work on a layer's result costs nothing while the two run fused, which a slice would prevent.
  std::vector<bool> fuses(graph.node_count());
  for (const Value node : order) {
    for (size_t i = 0; i < elementwise_operands(node); ++i) fuses[node.input(i)->id] = true;
  }
  const bool has_cache =
      !graph.states.empty() && std::ranges::any_of(order, [](Value x) { return x.is(ops::attention_op); });
  struct Group {
    std::vector<Value> layers;
    Value joined;
  };
  // By the input, the types of weights and scales, and the groups of a row.
  std::map<std::tuple<size_t, DType, DType, int64_t>, Group> groups;
  std::vector<Group*> group_of(graph.node_count());
  for (const Value node : order) {
    if (!can_join(node, has_cache) || fuses[node->id]) continue;
    Group& group = groups[{node.input(0)->id, node.input(1).dtype(), ops::stored_scales(node).dtype(),
                           node.input(3).shape()[1]}];
    if (group.layers.size() == max_node_inputs) continue;
    group.layers.push_back(node);
    group_of[node->id] = &group;
  }
  return !groups.empty() && rewrite(graph, [&](Value node) {
    Group* group = group_of[node->id];
    if (group == nullptr || group->layers.size() == 1) return Value();
    if (!group->joined) group->joined = joined_layer(node.input(0), group->layers);
    Dim first = 0;
    for (auto layer = group->layers.begin(); *layer != node; ++layer) first += layer->shape().back();
    return ops::slice_axis(group->joined, node.rank() - 1, first, node.dims().back());
  });
}

}  // namespace sprat::passes
