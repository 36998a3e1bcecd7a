#include "graph/copier.h"

#include <algorithm>

namespace sprat {

Value NodeCopier::copy(Value value) {
  for (std::vector<Value> path = {value}; !path.empty();) {
    const Value node = path.back();
    if (!copies_.contains(node->id)) {
      const auto missing =
          std::ranges::find_if(node->inputs, [&](Value operand) { return !copies_.contains(operand->id); });
      if (missing != node->inputs.end()) {
        path.push_back(*missing);
        continue;
      }
      copies_[node->id] = copy_node(node);
    }
    path.pop_back();
  }
  return copies_.at(value->id);
}

Value NodeCopier::copy_node(Value node) {
  if (node.is(constant_op)) return target_.constant(node.type(), *node->bytes);
  std::vector<Value> operands;
  for (const Value operand : node->inputs) operands.push_back(copies_.at(operand->id));
  return target_.add_like(node, std::move(operands), node.type());
}

}  // namespace sprat
