// Linear layers that read the same input, as those for queries, keys and values do, become one layer and
// slices of its result. The input is then quantized once, and the threads meet once.
//
// That pays for one row, and the slices cost a little for many. All plans must choose alike, or the weights
// would be packed twice. So it is done where most calls have one row: for 4-bit weights, and wherever there
// is a cache.
#include <algorithm>
#include <map>

#include "ops/attention.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace sprat::passes {
namespace {

// A layer's constants as they are stored, so that the joined ones are no larger.
struct Projection {
  Value weights;
  Value scales;  // None for float weights.
};

std::optional<Projection> projection_of(Value node) {
  const bool is_dynamic = node.is(ops::dynamic_linear_op) && node->inputs.size() == 4 &&
                          node.attrs<DynamicLinearAttrs>().bounds.unbounded();
  const bool is_float = node.is(ops::linear_op) && node.input(1).dtype() == DType::float32 &&
                        node.attrs<ConvAttrs>().bounds.unbounded();
  if ((!is_dynamic && !is_float) || node.is_constant() ||
      !std::all_of(node->inputs.begin() + 1, node->inputs.end(), [](Value x) { return x.is_constant(); })) {
    return std::nullopt;
  }
  const Value weights = node.input(1);
  if (is_float) {
    const bool coded = weights.is(ops::dequantize_axis_op) && weights->inputs.size() == 2 &&
                       weights.input(0).dtype() == DType::int8 &&
                       weights.input(1).shape()[0] == weights.shape()[0];
    return coded ? Projection{ops::retag(weights.input(0), {}), weights.input(1)} : Projection{weights};
  }
  if (weights.dtype() == DType::uint4 && (!weights.is(constant_op) || weights.shape()[1] % 2 != 0))
    return std::nullopt;
  const Value scales = node.input(3);
  return Projection{
      weights, scales.is(ops::cast_op) && !scales.input(0).quant() && bit_width(scales.input(0).dtype()) == 16
                   ? scales.input(0)
                   : scales};
}

struct Projections {
  std::vector<Value> layers;
  std::vector<Value> weights;
  std::vector<Value> scales;
  Value joined;
};

// Nibbles are joined as bytes.
Value joined_weights(std::vector<Value> parts) {
  if (parts[0].dtype() != DType::uint4) return ops::concat(parts, 0);
  const int64_t depth = parts[0].shape()[1];
  for (Value& part : parts)
    part = part.graph().constant({DType::uint8, {part.shape()[0], depth / 2}}, evaluate(part));
  const Value bytes = ops::concat(parts, 0);
  return ops::view(bytes, {DType::uint4, {bytes.shape()[0], depth}});
}

Value joined_layer(Value x, const Projections& group) {
  std::vector<Value> biases = group.layers;
  for (Value& layer : biases) layer = layer.input(2);
  const Value bias = ops::concat(biases, 0);
  const Value weights = joined_weights(group.weights);
  if (!group.scales[0]) return ops::linear(x, {weights, bias});
  const Value scales = ops::cast(ops::concat(group.scales, 0), DType::float32);
  return group.layers[0].is(ops::linear_op)
             ? ops::linear(x, {ops::dequantize_axis(weights, scales, {}), bias})
             : ops::dynamic_linear(x, weights, scales, bias);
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
  // By the input, the operator, and the types and groups of weights and scales.
  std::map<std::tuple<size_t, bool, DType, DType, int64_t>, Projections> groups;
  std::vector<Projections*> group_of(graph.node_count());
  for (const Value node : order) {
    const std::optional<Projection> own = fuses[node->id] ? std::nullopt : projection_of(node);
    if (!own || (!has_cache && own->weights.dtype() != DType::uint4)) continue;
    Projections& group = groups[{node.input(0)->id, node.is(ops::linear_op), own->weights.dtype(),
                                 own->scales ? own->scales.dtype() : DType::float32,
                                 own->scales ? own->scales.shape()[1] : 0}];
    if (group.layers.size() == max_node_inputs) continue;
    group.layers.push_back(node);
    group.weights.push_back(own->weights);
    group.scales.push_back(own->scales);
    group_of[node->id] = &group;
  }
  return !groups.empty() && rewrite(graph, [&](Value node) {
    Projections* group = group_of[node->id];
    if (group == nullptr || group->layers.size() == 1) return Value();
    if (!group->joined) group->joined = joined_layer(node.input(0), *group);
    int64_t first = 0;
    for (auto layer = group->layers.begin(); *layer != node; ++layer) first += layer->shape().back();
    return ops::slice_axis(group->joined, node.rank() - 1, first, node.shape().back());
  });
}

}  // namespace sprat::passes
