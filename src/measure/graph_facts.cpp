#include "measure/graph_facts.h"

#include <algorithm>
#include <set>

namespace sprat::measure {
namespace {

// Whether each of its numbers comes from the numbers at the same place in its operands.
bool is_elementwise(const NodeInfo& node, const Shape& shape) {
  constexpr std::string_view ops[] = {"unary",    "binary",     "quantized_binary", "table",
                                      "quantize", "dequantize", "flip_sign",        "view"};
  return std::ranges::count(ops, node.op) != 0 && node.shape == shape &&
         (node.quantization || node.dtype == DType::float32);
}

bool adds_bias_to_integer_layer(const GraphInfo& graph, const NodeInfo& node) {
  return node.op == "binary" && operation_name(node) == "add" && graph.nodes[node.inputs[1]].constant &&
         graph.nodes[node.inputs[0]].weight_scales > 0;
}

}  // namespace

bool moves_values(const NodeInfo& node) {
  return node.op == "view" || node.op == "transpose" || node.op == "slice" || node.op == "strided" ||
         node.op == "flip_sign";
}

bool is_integer_layer(const GraphInfo& graph, const NodeInfo& node) {
  return has_weights(node) && node.weight_scales > 0 && !is_float(graph.nodes[node.inputs[0]].dtype);
}

bool is_quantized(const GraphInfo& graph) {
  return std::ranges::any_of(graph.nodes, [](const NodeInfo& node) {
    return node.quantization || node.weight_scales > 0 || node.op == "dequantize_axis";
  });
}

const char* layer_precision(const GraphInfo& graph, const NodeInfo& layer) {
  if (layer.weight_scales == 0) return "fp32";
  return is_integer_layer(graph, layer) ? "int8" : "dynamic";
}

std::string operation_name(const NodeInfo& node) {
  const bool family =
      node.op == "unary" || node.op == "binary" || node.op == "quantized_binary" || node.op == "reduce";
  if (!family || node.attributes.empty()) return node.op;
  return node.attributes.substr(0, node.attributes.find_first_of(" ,("));
}

bool dequantizes(const NodeInfo& node) {
  return node.op == "dequantize" || (node.op == "table" && is_float(node.dtype));
}

std::vector<std::vector<int>> readers_of(const GraphInfo& graph) {
  std::vector<std::vector<int>> readers(graph.nodes.size());
  for (size_t id = 0; id < graph.nodes.size(); ++id) {
    for (const int input : graph.nodes[id].inputs) readers[input].push_back(static_cast<int>(id));
  }
  return readers;
}

int after_activation(const GraphInfo& graph, const std::vector<std::vector<int>>& readers, int layer) {
  std::set<int> inside = {layer};
  std::set<int> waiting(readers[layer].begin(), readers[layer].end());
  const auto is_known = [&](int input) { return graph.nodes[input].constant || inside.contains(input); };
  int last = layer;
  for (int id = layer; !waiting.empty() && std::ranges::count(graph.outputs, id) == 0;) {
    id = waiting.extract(waiting.begin()).value();
    const NodeInfo& node = graph.nodes[id];
    if (!is_elementwise(node, graph.nodes[layer].shape) || !std::ranges::all_of(node.inputs, is_known)) break;
    // With no other reader left, all that the layer gives passes through this node.
    if (waiting.empty()) last = id;
    inside.insert(id);
    waiting.insert(readers[id].begin(), readers[id].end());
  }
  return last;
}

const char* name_of(Role role) {
  constexpr const char* names[] = {"data", "integer", "real", "island", "crossing", "boundary"};
  return names[static_cast<size_t>(role)];
}

std::vector<Role> roles_of(const GraphInfo& graph) {
  const size_t count = graph.nodes.size();
  const auto holds_codes = [&](size_t id) {
    return !graph.nodes[id].constant && graph.nodes[id].quantization;
  };
  std::vector<char> after_codes(count), before_codes(count);
  for (size_t id = 0; id < count; ++id) {
    for (const int input : graph.nodes[id].inputs) {
      if (after_codes[input] || holds_codes(input)) after_codes[id] = true;
    }
  }
  for (size_t id = count; id-- > 0;) {
    for (const int input : graph.nodes[id].inputs) {
      if (before_codes[id] || holds_codes(id)) before_codes[input] = true;
    }
  }
  const bool integer_model = std::any_of(graph.nodes.begin(), graph.nodes.end(),
                                         [&](const NodeInfo& node) { return is_integer_layer(graph, node); });

  const auto role = [&](size_t id) {
    const NodeInfo& node = graph.nodes[id];
    if (node.constant || node.inputs.empty()) return Role::data;
    if (node.op == "quantize") return after_codes[id] ? Role::crossing : Role::boundary;
    if (dequantizes(node)) return before_codes[id] ? Role::crossing : Role::boundary;
    if (node.quantization || node.weight_scales > 0 || adds_bias_to_integer_layer(graph, node))
      return Role::integer;
    if (!is_float(node.dtype)) return Role::data;
    const bool stranded = (after_codes[id] && before_codes[id]) || (integer_model && has_weights(node));
    return stranded ? Role::island : Role::real;
  };
  std::vector<Role> roles(count);
  for (size_t id = 0; id < count; ++id) roles[id] = role(id);
  return roles;
}

}  // namespace sprat::measure
