#include "graph/graph.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/checked.h"

namespace sprat {
namespace {

// Hashing a mapped weight would read it; its address names it as long as the model is loaded.
constexpr size_t largest_hashed_mapping = 64;

// Each value that is observed costs a trace, a plan and a run of everything before it.
constexpr size_t most_observed = 256;
constexpr size_t traces_of_a_node = 8;

void check_type(const TensorType& type, const Limits& limits) {
  const size_t bytes = byte_size(type.dtype, checked_elements(type.shape));
  if (bytes > limits.max_bytes) {
    fail(Code::limit_exceeded, "a {} tensor of shape {} takes {} bytes, and the limit is {}", type.dtype,
         type.shape, bytes, limits.max_bytes);
  }
  if (!type.quant) return;
  const CodeRange range = code_range(type.dtype);
  require(!is_float(type.dtype) && type.dtype != DType::boolean, "a {} tensor cannot be quantized",
          type.dtype);
  require(std::isnormal(type.quant.scale) && type.quant.scale > 0, "scale {} is not a positive number",
          type.quant.scale);
  require(type.quant.zero_point >= range.min && type.quant.zero_point <= range.max,
          "zero point {} is outside the range of {}", type.quant.zero_point, type.dtype);
}

double operations_of(const Node& node) {
  const Op& op = *node.op;
  if (op.reference == nullptr) return 0;
  auto count = static_cast<double>(node.type.elements());
  for (const Value input : node.inputs) count += static_cast<double>(input.type().elements());
  if (op.macs != nullptr) count += static_cast<double>(op.macs(node));
  return op.visits == nullptr ? count : count + op.visits(node);
}

void check_count(double operations, const char* activity, const Limits& limits) {
  if (operations <= static_cast<double>(limits.max_operations)) return;
  fail(Code::limit_exceeded, "{} takes {:.3g} operations, and the limit is {}", activity, operations,
       limits.max_operations);
}

}  // namespace

constinit const Op input_op{.name = "input"};
constinit const Op constant_op{.name = "constant"};
constinit const Op state_op{.name = "state"};

void Fingerprint::mix(const void* data, size_t size) {
  const auto absorb = [this](uint64_t word) {
    low = (std::rotl(low, 29) ^ word) * 0x9e3779b97f4a7c15U;
    low ^= low >> 32;
    high = (std::rotl(high, 37) + word + low) * 0xd6e8feb86659fd93U;
  };
  const auto* bytes = static_cast<const std::byte*>(data);
  for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, bytes + at, std::min(sizeof word, size - at));
    absorb(word);
  }
  absorb(size + 1);
}

Graph::Graph(const Limits& limits, std::vector<Bytes> observed)
    : limits_(limits), observed_(std::move(observed)) {}

Value Graph::add_node(const Op& op, std::vector<Value> operands, const TensorType& type,
                      std::vector<int64_t> words) {
  if (nodes_.size() >= limits_.max_nodes) {
    fail(Code::limit_exceeded, "the graph has more than {} nodes, the limit", limits_.max_nodes);
  }
  if (operands.size() > max_node_inputs) fail(Code::internal, "{} has {} operands", op.name, operands.size());
  check_type(type, limits_);
  Node& node = nodes_.emplace_back();
  node.graph = this;
  node.op = &op;
  node.inputs = std::move(operands);
  node.attributes = std::move(words);
  node.type = type;
  node.id = nodes_.size() - 1;
  node.layer = layer_;
  for (const Value operand : node.inputs) ++operand->uses;
  node.constant =
      &op != &input_op && &op != &state_op && std::ranges::all_of(node.inputs, &Value::is_constant);
  if (node.constant) {
    node.fingerprint.mix(op.name, std::strlen(op.name));
    node.fingerprint.mix(node.type);
    node.fingerprint.mix(node.attributes.data(), node.attributes.size() * sizeof(int64_t));
    for (const Value operand : node.inputs) node.fingerprint.mix(operand->fingerprint);
  }
  return Value(&node);
}

Value Graph::add_like(Value like, std::vector<Value> operands, const TensorType& type) {
  return add_node(*like->op, std::move(operands), type, like->attributes);
}

Value Graph::input(const TensorType& type) { return inputs.emplace_back(add(input_op, {}, type)); }

Value Graph::constant(const TensorType& type, const Bytes& bytes) {
  const Value value = add(constant_op, {}, type);
  require(bytes.size() == type.bytes(), "a {} constant of shape {} needs {} bytes, but has {}", type.dtype,
          type.shape, type.bytes(), bytes.size());
  if (bytes.mapped() && bytes.size() > largest_hashed_mapping) {
    value->fingerprint.mix(reinterpret_cast<uintptr_t>(bytes.data()));
  } else {
    value->fingerprint.mix(bytes.data(), bytes.size());
  }
  // A large one is aligned by `evaluate`, so that a plan whose weights are already packed copies nothing.
  value->bytes = bytes.size() > largest_hashed_mapping ? bytes : bytes.aligned(byte_size(type.dtype));
  return value;
}

Value Graph::state(std::string key, const TensorType& type, Bytes initial) {
  const Value before = add(state_op, {}, type);
  require(initial.size() == 0 || initial.size() == type.bytes(), "state '{}' needs {} bytes, but has {}",
          printable(key), type.bytes(), initial.size());
  states.push_back({std::move(key), before, {}, std::move(initial)});
  return before;
}

Bytes Graph::read(Value value) {
  operations_on_constants_ += static_cast<double>(value.type().elements());
  check_count(operations_on_constants_, "reading the model's shapes and conditions", limits_);
  if (value.is_constant()) return evaluate(value);
  if (const auto known = observation_of_.find(value->id); known != observation_of_.end())
    return observed_[known->second];

  const size_t next = observation_of_.size();
  if (next == most_observed) {
    fail(Code::limit_exceeded,
         "more than {} shapes, branches and turns of loops depend on the data, which is the limit",
         most_observed);
  }
  nodes_traced_again_ += nodes_.size();
  if (nodes_traced_again_ / traces_of_a_node > limits_.max_nodes) {
    fail(Code::limit_exceeded,
         "the shapes and branches that depend on the data take plans of {} nodes in all, and the limit is {} "
         "times {}",
         nodes_traced_again_, traces_of_a_node, limits_.max_nodes);
  }
  if (next == observed_.size()) throw NeedsValue{value};
  if (observed_[next].size() != value.type().bytes())
    fail(Code::internal, "tracing a method again took another course");
  observation_of_.emplace(value->id, next);
  return observed_[next];
}

void Graph::charge(Value constant) {
  operations_on_constants_ += operations_of(*constant);
  check_count(operations_on_constants_, "computing the model's constants", limits_);
}

void Graph::charge_table(double entries) {
  constexpr double bytes_of_an_entry = 16;
  operations_on_constants_ += entries;
  check_count(operations_on_constants_, "computing the model's constants", limits_);
  table_bytes_ += entries * bytes_of_an_entry;
  if (table_bytes_ > static_cast<double>(limits_.max_bytes)) {
    fail(Code::limit_exceeded, "the tables that the model computes take {:.0f} bytes, and the limit is {}",
         table_bytes_, limits_.max_bytes);
  }
}

void check_operations(std::span<const Value> nodes, const Limits& limits) {
  double count = 0;
  for (const Value value : nodes) count += value.is_constant() ? 0 : operations_of(*value);
  check_count(count, "a run", limits);
}

void Graph::begin_layer(std::string name, bool numbered) {
  layer_ = layer_names_.size();
  layer_names_.push_back(numbered ? fmt::format("{}_{}", name, layer_) : std::move(name));
}

std::vector<Value> Graph::schedule() {
  for (Node& node : nodes_) node.uses = 0;
  std::vector<Value> order = inputs;
  std::vector<bool> seen(nodes_.size());
  for (const Value value : inputs) seen[value->id] = true;

  // Depth first with our own stack, since a graph may be far deeper than the thread's.
  std::vector<std::pair<Value, size_t>> path;
  const auto enter = [&](Value value) {
    ++value->uses;
    if (!seen[value->id]) path.emplace_back(value, 0);
    seen[value->id] = true;
  };
  const auto visit = [&](Value root) {
    enter(root);
    while (!path.empty()) {
      auto& [value, next] = path.back();
      if (next < value->inputs.size()) {
        enter(value.input(next++));
      } else {
        order.push_back(value);
        path.pop_back();
      }
    }
  };
  for (const Value output : outputs) visit(output);
  for (const State& kept : states) {
    if (kept.after) visit(kept.after);
  }
  return order;
}

}  // namespace sprat
