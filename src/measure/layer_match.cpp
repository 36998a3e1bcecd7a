#include "measure/layer_match.h"

#include <algorithm>

#include "measure/graph_facts.h"

namespace sprat::measure {
namespace {

struct Layer {
  const NodeInfo* node = nullptr;
  int depth = 0;  // Layers on the longest path from an input.
  LayerSide side;
};

struct Layers {
  LayerSide input{.name = "input"};
  std::vector<Layer> list;
};

// A 1x1 convolution and a linear layer of the same size are the same layer.
Shape essential_shape(const NodeInfo& node) {
  const Shape& shape = node.weight_shape;
  return shape.rank() == 4 && shape[1] * shape[2] == 1 ? Shape{shape[0], shape[3]} : shape;
}

bool alike(const Layer& a, const Layer& b) { return essential_shape(*a.node) == essential_shape(*b.node); }

// Exporters order parallel branches differently, so layers are put in an order of their own.
Layers layers_of(const Profile& profile) {
  const GraphInfo& graph = profile.plan.optimized;
  Layers layers;
  std::vector<int> depths(graph.nodes.size()), owners(graph.nodes.size(), -1);
  for (size_t id = 0; id < graph.nodes.size(); ++id) {
    const NodeInfo& node = graph.nodes[id];
    for (const int input : node.inputs) {
      if (depths[input] <= depths[id]) continue;
      depths[id] = depths[input];
      owners[id] = owners[input];
    }
    if (has_weights(node)) {
      owners[id] = static_cast<int>(layers.list.size());
      layers.list.push_back(
          {&node, ++depths[id], {static_cast<int>(id), node.name, layer_precision(graph, node)}});
    }
    (owners[id] < 0 ? layers.input : layers.list[owners[id]].side).ms += profile.node_ms[id];
  }
  std::stable_sort(layers.list.begin(), layers.list.end(), [](const Layer& a, const Layer& b) {
    if (a.depth != b.depth) return a.depth < b.depth;
    const Shape first = essential_shape(*a.node), second = essential_shape(*b.node);
    return std::lexicographical_compare(first.begin(), first.end(), second.begin(), second.end());
  });
  return layers;
}

LayerPair pair_of(const Layer* a, const Layer* b) {
  const NodeInfo& node = *(a ? a : b)->node;
  LayerPair pair{.op = node.op, .weight_shape = node.weight_shape};
  if (a) pair.a = a->side;
  if (b) pair.b = b->side;
  return pair;
}

// Aligns two lists on their longest common subsequence.
void align(std::span<const Layer> a, std::span<const Layer> b, std::vector<LayerPair>& pairs) {
  constexpr size_t largest_table = size_t{1} << 24;
  for (; !a.empty() && !b.empty() && alike(a[0], b[0]); a = a.subspan(1), b = b.subspan(1)) {
    pairs.push_back(pair_of(&a[0], &b[0]));
  }
  size_t i = 0, j = 0;
  if (a.size() * b.size() <= largest_table) {
    std::vector<std::vector<int>> common(a.size() + 1, std::vector<int>(b.size() + 1));
    for (size_t x = a.size(); x-- > 0;) {
      for (size_t y = b.size(); y-- > 0;) {
        common[x][y] =
            alike(a[x], b[y]) ? common[x + 1][y + 1] + 1 : std::max(common[x + 1][y], common[x][y + 1]);
      }
    }
    while (i < a.size() && j < b.size()) {
      const bool both = alike(a[i], b[j]);
      const bool only_a = !both && common[i + 1][j] >= common[i][j + 1];
      pairs.push_back(pair_of(both || only_a ? &a[i++] : nullptr, only_a ? nullptr : &b[j++]));
    }
  }
  while (i < a.size()) pairs.push_back(pair_of(&a[i++], nullptr));
  while (j < b.size()) pairs.push_back(pair_of(nullptr, &b[j++]));
}

}  // namespace

std::vector<LayerPair> match_layers(const Profile& a, const Profile& b) {
  const Layers first = layers_of(a), second = layers_of(b);
  std::vector<LayerPair> pairs;
  if (first.input.ms > 0 || second.input.ms > 0) {
    pairs.push_back({.op = "input", .a = first.input, .b = second.input});
  }
  align(first.list, second.list, pairs);
  return pairs;
}

}  // namespace sprat::measure
