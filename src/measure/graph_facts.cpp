#include "measure/graph_facts.h"

#include <algorithm>

namespace sprat::measure {

bool moves_values(const NodeInfo& node) {
  return node.op == "view" || node.op == "transpose" || node.op == "slice" || node.op == "strided" ||
         node.op == "flip_sign";
}

bool is_integer_layer(const GraphInfo& graph, const NodeInfo& node) {
  return has_weights(node) && node.weight_scales > 0 && !is_float(graph.nodes[node.inputs[0]].dtype);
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

std::vector<std::vector<int>> readers_of(const GraphInfo& graph) {
  std::vector<std::vector<int>> readers(graph.nodes.size());
  for (size_t id = 0; id < graph.nodes.size(); ++id) {
    for (const int input : graph.nodes[id].inputs) readers[input].push_back(static_cast<int>(id));
  }
  return readers;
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
    if (node.op == "dequantize") return before_codes[id] ? Role::crossing : Role::boundary;
    if (node.quantization || node.weight_scales > 0) return Role::integer;
    if (!is_float(node.dtype)) return Role::data;
    const bool stranded = (after_codes[id] && before_codes[id]) || (integer_model && has_weights(node));
    return stranded ? Role::island : Role::real;
  };
  std::vector<Role> roles(count);
  for (size_t id = 0; id < count; ++id) roles[id] = role(id);
  return roles;
}

}  // namespace sprat::measure
