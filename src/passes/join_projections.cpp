// Layers with 4-bit weights that read the same input, as those for queries, keys and values do, become one
// layer and slices of its result. The input is then quantized once, and the threads meet once.
#include <algorithm>
#include <map>

#include "passes/language_passes.h"
#include "passes/rewrite.h"

namespace sprat::passes {
namespace {

// Under the cast, so that the joined scales are as small as the file's.
Value stored_scales(Value layer) {
  const Value scales = layer.input(3);
  return scales.is(ops::cast_op) ? scales.input(0) : scales;
}

bool can_join(Value node) {
  return node.is(ops::dynamic_linear_op) && node->inputs.size() == 4 && !node.is_constant() &&
         node.attrs<DynamicLinearAttrs>().bounds.unbounded() && node.input(1).is(constant_op) &&
         node.input(1).dtype() == DType::uint4 && node.input(1).shape()[1] % 2 == 0 &&
         node.input(2).is_constant() && node.input(3).is_constant();
}

Value joined_layer(Value x, const std::vector<Value>& layers) {
  std::vector<Value> weights;
  std::vector<Value> biases;
  std::vector<Value> scales;
  const int64_t depth = x.shape().back();
  for (const Value layer : layers) {
    const Value codes = layer.input(1);
    weights.push_back(x.graph().constant({DType::uint8, {codes.shape()[0], depth / 2}}, evaluate(codes)));
    biases.push_back(layer.input(2));
    scales.push_back(stored_scales(layer));
  }
  const Value bytes = ops::concat(weights, 0);
  return ops::dynamic_linear(x, ops::view(bytes, {DType::uint4, {bytes.shape()[0], depth}}),
                             ops::cast(ops::concat(scales, 0), DType::float32), ops::concat(biases, 0));
}

}  // namespace

bool join_projections(Graph& graph) {
  const std::vector<Value> order = graph.schedule();
  // Elementwise work on a layer's result costs nothing while the two run fused, which a slice would prevent.
  std::vector<bool> fuses(graph.node_count());
  for (const Value node : order) {
    for (size_t i = 0; i < elementwise_operands(node); ++i) fuses[node.input(i)->id] = true;
  }
  struct Group {
    std::vector<Value> layers;
    Value joined;
  };
  std::map<std::tuple<size_t, DType, int64_t>, Group> groups;
  std::vector<Group*> group_of(graph.node_count());
  for (const Value node : order) {
    if (!can_join(node) || fuses[node->id]) continue;
    Group& group = groups[{node.input(0)->id, stored_scales(node).dtype(), node.input(3).shape()[1]}];
    if (group.layers.size() == max_node_inputs) continue;
    group.layers.push_back(node);
    group_of[node->id] = &group;
  }
  return !groups.empty() && rewrite(graph, [&](Value node) {
    Group* group = group_of[node->id];
    if (group == nullptr || group->layers.size() == 1) return Value();
    if (!group->joined) group->joined = joined_layer(node.input(0), group->layers);
    int64_t first = 0;
    for (auto layer = group->layers.begin(); *layer != node; ++layer) first += layer->shape().back();
    return ops::slice_axis(group->joined, node.rank() - 1, first, node.shape().back());
  });
}

}  // namespace sprat::passes
