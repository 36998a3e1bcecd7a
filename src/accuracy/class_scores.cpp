#include "accuracy/class_scores.h"

#include <algorithm>

#include "accuracy/output_names.h"

namespace sprat {
namespace {

bool is_one_of(const NodeInfo& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::count(ops, node.op) != 0;
}

// The operand whose scores a node passes on: moved, converted, pooled, shifted or squashed.
std::optional<int> scores_under(const GraphInfo& graph, const NodeInfo& node) {
  if (is_one_of(node, {"view", "transpose", "slice", "strided", "gather", "cast", "quantize", "dequantize",
                       "flip_sign", "table", "avg_pool", "max_pool", "reduce"}) ||
      (node.op == "unary" && (node.attributes.starts_with("sigmoid") || node.attributes == "log" ||
                              node.attributes == "exp" || node.attributes.starts_with("clamp"))))
    return node.inputs[0];
  if (!is_one_of(node, {"binary", "quantized_binary"})) return {};
  if (graph.nodes[node.inputs[0]].constant) return node.inputs[1];
  if (graph.nodes[node.inputs[1]].constant || node.attributes.starts_with("add")) return node.inputs[0];
  return {};
}

// The only axis after the batch that is longer than 1.
std::optional<int> lone_axis(const Shape& shape) {
  const int first = shape.rank() > 1 ? 1 : 0;
  for (int axis = first; axis < shape.rank(); ++axis) {
    if (shape[axis] > 1 && shape[axis] == shape.product(first, shape.rank())) return axis;
  }
  return {};
}

std::optional<ClassScores> class_scores_in(const GraphInfo& graph, size_t output, const std::string& name) {
  const NodeInfo* source = &graph.nodes[graph.outputs[output]];
  const Shape& shape = source->shape;
  if (source->constant || (!is_float(source->dtype) && byte_size(source->dtype) != 1)) return {};
  const std::optional<int> usual = usual_class_axis(shape);
  if (!usual) return {};
  while (const std::optional<int> under = scores_under(graph, *source)) source = &graph.nodes[*under];
  const int64_t width = source->shape.rank() > 0 ? source->shape.back() : 1;

  if (source->op == "softmax") {
    for (const int axis : {*usual, shape.rank() - 1, std::min(1, shape.rank() - 1)}) {
      if (width > 1 && shape[axis] == width) return ClassScores{output, axis, true};
    }
    return {};
  }
  // The graph's own account also knows a softmax that is spelled in pieces, though not its axis.
  const OutputActivation activation = graph.scores.at(output).activation;
  if (activation == OutputActivation::softmax || activation == OutputActivation::log_softmax) {
    if (const std::optional<int> axis = lone_axis(shape)) return ClassScores{output, *axis, true};
  }
  if (mentions(name, {"box", "coord", "depth", "embed", "feat", "heatmap", "hidden", "keypoint", "landmark",
                      "latent", "mask", "pooler", "regress", "state"}))
    return {};
  if (mentions(name, {"logit", "class", "prob"}) && width > 1) return ClassScores{output, *usual, true};
  const std::optional<int> axis = lone_axis(shape);
  if (!axis || !is_one_of(*source, {"linear", "dynamic_linear", "conv", "matmul"}) || width != shape[*axis] ||
      is_width_of_features(width))
    return {};
  return ClassScores{output, *axis, false};
}

}  // namespace

std::optional<int> usual_class_axis(const Shape& shape) {
  if (const std::optional<int> axis = lone_axis(shape)) return axis;
  const int axis = shape.rank() >= 4 ? 1 : shape.rank() - 1;
  return axis >= 0 && shape[axis] > 1 ? std::optional(axis) : std::nullopt;
}

std::optional<ClassScores> find_class_scores(const MethodInfo& method, const GraphInfo& graph) {
  for (size_t i = 0; i < std::min(graph.outputs.size(), method.outputs.size()); ++i) {
    if (const std::optional<ClassScores> scores = class_scores_in(graph, i, method.outputs[i].name))
      return scores;
  }
  return {};
}

}  // namespace sprat
