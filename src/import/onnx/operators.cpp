#include "import/onnx/operators.h"

#include <algorithm>
#include <unordered_map>

#include "import/names.h"

namespace sprat::onnx {

bool Operator::knows(Name attribute) const {
  // A name that starts with an underscore is a tool's own note.
  return attribute.starts_with('_') || std::ranges::count(words_of(attributes), attribute) != 0;
}

std::span<const OperatorFamily> operator_families() {
  static const OperatorFamily families[] = {
      {"", elementwise_operators()},
      {"", reduction_operators()},
      {"", shape_operators()},
      {"", indexing_operators()},
      {"", layer_operators()},
      {"", image_operators()},
      {"", resize_operators()},
      {"", recurrent_operators()},
      {"", attention_operators()},
      {"", signal_operators()},
      {"", control_operators()},
      {"", sequence_operators()},
      {"", quantized_operators()},
      {"com.microsoft", microsoft_operators()},
      {"com.microsoft", microsoft_attention_operators()},
      {"com.microsoft", fused_operators()},
      {"com.microsoft", block_weight_operators()},
      {blocked_domain, blocked_channel_operators()},
      {"org.pytorch._caffe2", caffe2_operators()},
  };
  return families;
}

const Operator* find_operator(Name domain, Name name) {
  static const auto by_name = [] {
    std::unordered_multimap<Name, std::pair<Name, const Operator*>> all;
    for (const OperatorFamily& family : onnx::operator_families()) {
      for (const Operator& known : family.operators)
        all.emplace(known.name, std::pair(family.domain, &known));
    }
    return all;
  }();
  for (auto [found, end] = by_name.equal_range(name); found != end; ++found) {
    if (found->second.first == domain) return found->second.second;
  }
  return nullptr;
}

Results lower_as(Name name, const NodeView& node) { return find_operator("", name)->lower(node); }

Results lower_widened(Lowering lower, const NodeView& node) {
  const DType dtype = node[0].dtype();
  NodeView wider = node;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.has(i)) wider.inputs[i] = widen(node[i]);
  }
  Results results = lower(wider);
  for (Item& result : results.items) {
    if (is_float(dtype) && result.dtype() == DType::float32) result = ops::narrow(result.tensor(), dtype);
  }
  return results;
}

}  // namespace sprat::onnx
