// Dynamically quantized layers that read the same input, as those for queries, keys and values do, become one
// layer and slices of its result. The input is then quantized once, and the threads meet once. Float layers
// have nothing to share, and would only pay for the slices.
#include <algorithm>
#include <map>

#include "passes/passes.h"
#include "passes/rewrite.h"

namespace sprat::passes {
namespace {

bool can_join(Value node) {
  return node.is(ops::dynamic_linear_op) && !node.is_constant() &&
         node.attrs<DynamicLinearAttrs>().bounds.unbounded() &&
         std::ranges::all_of(std::span(node->inputs).subspan(1, 3), &Value::is_constant) &&
         (node.input(1).dtype() != DType::uint4 ||
          (node.input(1).shape()[1] % 2 == 0 &&
           (node.input(1).is(constant_op) || node.input(1).is(ops::view_op))));
}

// Nibbles are joined as bytes.
Value joined_weights(std::vector<Value> parts) {
  if (parts[0].dtype() != DType::uint4) return ops::concat(parts, 0);
  const int64_t depth = parts[0].shape()[1];
  for (Value& part : parts) {
    const TensorType bytes = {DType::uint8, {part.shape()[0], depth / 2}};
    const Value whole = part.is(ops::view_op) ? part.input(0) : part;
    part = whole.dtype() == DType::uint4 ? part.graph().constant(bytes, evaluate(whole))
                                         : ops::view(whole, bytes);
  }
  const Value bytes = ops::concat(parts, 0);
  return ops::view(bytes, {DType::uint4, {bytes.shape()[0], depth}});
}

Value joined_layer(Value first, const std::vector<Value>& layers) {
  std::vector<Value> weights;
  std::vector<Value> biases;
  std::vector<Value> scales;
  for (const Value layer : layers) {
    weights.push_back(layer.input(1));
    biases.push_back(layer.input(2));
    scales.push_back(ops::stored_scales(layer));
  }
  std::vector<Value> operands = first->inputs;
  operands[1] = joined_weights(weights);
  operands[2] = ops::concat(biases, 0);
  operands[3] = ops::cast(ops::concat(scales, 0), DType::float32);
  return rebuild(first, operands,
                 {DType::float32, with_dim(first.dims(), first.rank() - 1, operands[2].dims()[0])});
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
  // By how the input is quantized, the types of weights and scales, and the groups of a row.
  std::map<std::vector<int64_t>, Group> groups;
  std::vector<Group*> group_of(graph.node_count());
  for (const Value node : order) {
    if (!can_join(node) || fuses[node->id]) continue;
    std::vector<int64_t> key = {
        node.attrs<DynamicLinearAttrs>().by_groups, static_cast<int64_t>(node.input(1).dtype()),
        static_cast<int64_t>(ops::stored_scales(node).dtype()), node.input(3).shape()[1]};
    key.push_back(static_cast<int64_t>(node.input(0)->id));
    for (const Value given_range : std::span(node->inputs).subspan(4))
      key.push_back(static_cast<int64_t>(under_reshape(given_range)->id));
    Group& group = groups[key];
    if (group.layers.size() == max_node_inputs) continue;
    group.layers.push_back(node);
    group_of[node->id] = &group;
  }
  return !groups.empty() && rewrite(graph, [&](Value node) {
    Group* group = group_of[node->id];
    if (group == nullptr || group->layers.size() == 1) return Value();
    if (!group->joined) group->joined = joined_layer(node, group->layers);
    Dim first = 0;
    for (auto layer = group->layers.begin(); *layer != node; ++layer) first += layer->dims().back();
    return ops::slice_axis(group->joined, node.rank() - 1, first, node.dims().back());
  });
}

}  // namespace sprat::passes
