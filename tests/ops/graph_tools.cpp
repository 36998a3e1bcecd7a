#include "ops/graph_tools.h"

#include "base/failure.h"
#include "ops/elements.h"

namespace sprat::testing {

Shape Random::order(int rank) {
  Shape order = identity_order(rank);
  for (int axis = 1; axis < rank; ++axis) std::swap(order[axis], order[integer(0, axis)]);
  return order;
}

Quant Random::quant(DType dtype) {
  const int64_t middle = dtype == DType::uint8 ? 128 : 0;
  return {static_cast<float>(real(0.01, 0.05)), static_cast<int32_t>(middle + integer(-60, 60))};
}

Bytes Random::bytes(const TensorType& type, double limit) {
  const Buffer buffer(type.bytes());
  for (size_t i = 0; i < buffer.size(); ++i) buffer.as<uint8_t>()[i] = static_cast<uint8_t>(engine_());
  for (int64_t i = 0; is_float(type.dtype) && i < type.elements(); ++i) {
    store_one({type, buffer.data()}, i, real(-limit, limit));
  }
  return buffer;
}

Value constant(Graph& graph, const TensorType& type, const Numbers& numbers) {
  require(std::ssize(numbers) == type.elements(), "{} numbers for shape {}", numbers.size(), type.shape);
  const Buffer buffer(type.bytes());
  store({type, buffer.data()}, 0, 1, type.elements(), numbers.data());
  return graph.constant(type, buffer);
}

Numbers numbers_in(const TensorType& type, const Bytes& bytes) {
  Numbers numbers(type.elements());
  load({type, const_cast<std::byte*>(bytes.data())}, 0, 1, type.elements(), numbers.data());
  return numbers;
}

Numbers numbers_of(Value constant) { return numbers_in(constant.type(), evaluate(constant)); }

// In a copy of the graph whose inputs are constants, everything is.
std::vector<Numbers> run(Graph& graph, const std::vector<Bytes>& inputs) {
  Graph copy;
  std::vector<Value> copies(graph.node_count());
  for (size_t i = 0; i < inputs.size(); ++i) {
    copies[graph.inputs[i]->id] = copy.constant(graph.inputs[i].type(), inputs[i]);
  }
  for (const Value node : graph.schedule()) {
    if (node.is(input_op)) continue;
    std::vector<Value> operands;
    for (const Value operand : node->inputs) operands.push_back(copies[operand->id]);
    copies[node->id] = node.is(constant_op) ? copy.constant(node.type(), *node->bytes)
                                            : copy.add_like(node, operands, node.type());
  }
  std::vector<Numbers> outputs;
  for (const Value output : graph.outputs) outputs.push_back(numbers_of(copies[output->id]));
  return outputs;
}

std::string operators_of(Graph& graph) {
  std::string text;
  for (const Value node : graph.schedule()) {
    if (node.is_constant() || node->op->reference == nullptr) continue;
    text += (text.empty() ? "" : " ") + std::string(node->op->name);
  }
  return text;
}

bool are_close(const Numbers& a, const Numbers& b, double tolerance) {
  double largest = 1;
  for (const double x : a) largest = std::isfinite(x) ? std::max(largest, std::fabs(x)) : largest;
  return std::ranges::equal(a, b, [&](double x, double y) {
    return x == y || (std::isnan(x) && std::isnan(y)) || std::fabs(x - y) <= tolerance * largest;
  });
}

}  // namespace sprat::testing
