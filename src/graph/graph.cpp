#include "graph/graph.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "base/checked.h"

namespace sprat {
namespace {

// Hashing a mapped weight would read it; its address names it as long as the model is loaded.
constexpr size_t largest_hashed_mapping = 64;

void check_type(const TensorType& type, const Limits& limits) {
  const uint64_t bytes = ceil_div(checked_elements(type.shape) * bit_width(type.dtype), 8);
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

void check_count(double operations, const char* activity, const Limits& limits) {
  if (operations <= static_cast<double>(limits.max_operations)) return;
  fail(Code::limit_exceeded, "{} takes {:.3g} operations, and the limit is {}", activity, operations,
       limits.max_operations);
}

void take_fingerprint(Node& node) {
  Fingerprint& print = node.fingerprint = {};
  print.mix(node.op->name, std::strlen(node.op->name));
  print.mix(node.type);
  print.mix(node.attributes.data(), node.attributes.size() * sizeof(int64_t));
  for (const Value operand : node.inputs) print.mix(operand->fingerprint);
  if (!node.open) return;
  for (const Dim dim : node.dims) print.mix(dim.identity().second);
  for (const Dim word : node.open_attributes) print.mix(word.identity().second);
}

}  // namespace

constinit const Op input_op{.name = "input"};
constinit const Op constant_op{.name = "constant"};
constinit const Op state_op{.name = "state"};
constinit const Op result_op{.name = "result"};

void Fingerprint::mix(const void* data, size_t size) {
  const auto absorb = [this](uint64_t word) {
    low = (std::rotl(low, 29) ^ word) * 0x9e3779b97f4a7c15U;
    low ^= low >> 32;
    high = (std::rotl(high, 37) + word + low) * 0xd6e8feb86659fd93U;
  };
  const auto* bytes = static_cast<const std::byte*>(data);
  uint64_t word = 0;
  size_t at = 0;
  for (; at + sizeof word <= size; at += sizeof word) {
    std::memcpy(&word, bytes + at, sizeof word);
    absorb(word);
  }
  if (at < size) {
    word = 0;
    std::memcpy(&word, bytes + at, size - at);
    absorb(word);
  }
  absorb(size + 1);
}

Graph::Graph(const Limits& limits, Premises premises)
    : allows_subprograms(premises.subprograms), limits_(limits), premises_(std::move(premises)) {}

bool Graph::next_symbol_is_open() const {
  const size_t next = symbols_->count();
  return next >= premises_.fixed.size() || !premises_.fixed[next];
}

Dim Graph::symbol(int64_t size) { return symbols_->add(size, next_symbol_is_open()); }

Value Graph::add_node(const Op& op, std::vector<Value> operands, const OpenType& type,
                      std::vector<int64_t> words, std::vector<Dim> open_words) {
  if (nodes_.size() >= limits_.max_nodes) {
    fail(Code::limit_exceeded, "the graph has more than {} nodes, the limit", limits_.max_nodes);
  }
  if (operands.size() > max_node_inputs) fail(Code::internal, "{} has {} operands", op.name, operands.size());
  const TensorType present = type.hint();
  check_type(present, limits_);
  Node& node = nodes_.emplace_back();
  node.graph = this;
  node.op = &op;
  node.inputs = std::move(operands);
  node.attributes = std::move(words);
  node.type = present;
  node.dims = type.shape;
  // A plan has no step for an empty tensor, so being empty is part of the graph, unless a count makes it so.
  for (Dim& dim : node.dims) {
    const bool stays_open = dim.is_count() ? dim.hint() > 0 && dim >= 0 : dim > 0;
    dim = stays_open ? dim.settled() : dim.pinned();
  }
  for (Dim& word : open_words) word = word.settled();
  if (std::ranges::any_of(open_words, &Dim::is_open)) node.open_attributes = std::move(open_words);
  node.open = node.dims.is_open() || !node.open_attributes.empty();
  has_open_nodes_ |= node.open;
  node.id = nodes_.size() - 1;
  node.layer = layer_;
  for (const Value operand : node.inputs) ++operand->uses;
  if (&op == &input_op || &op == &state_op || &op == &result_op) return Value(&node);
  node.constant = !node.open && std::ranges::all_of(node.inputs, &Value::is_constant);
  node.from_sizes = !node.constant &&
                    std::ranges::all_of(node.inputs, [](Value x) { return x->constant || x->from_sizes; });
  if (node.constant || node.from_sizes) take_fingerprint(node);
  return Value(&node);
}

Value Graph::add_open(const Op& op, std::vector<Value> operands, const OpenType& type,
                      std::vector<Dim> words) {
  std::vector<int64_t> hints(words.size());
  std::ranges::transform(words, hints.begin(), &Dim::hint);
  return add_node(op, std::move(operands), type, std::move(hints), std::move(words));
}

Value Graph::add_like(Value like, std::vector<Value> operands, const OpenType& type) {
  return add_node(*like->op, std::move(operands), type, like->attributes, like->open_attributes);
}

void Graph::close(Value value) {
  for (std::vector<Value> path = {value}; !path.empty();) {
    Node& node = *path.back();
    if (const auto open = std::ranges::find_if_not(node.inputs, &Value::is_constant);
        open != node.inputs.end()) {
      path.push_back(*open);
      continue;
    }
    node.dims = node.dims.pinned();
    for (const Dim word : node.open_attributes) word.pinned();
    node.open_attributes.clear();
    node.open = node.from_sizes = false;
    node.constant = true;
    take_fingerprint(node);
    path.pop_back();
  }
}

void Graph::bind(Value node) const {
  bool changed = false;
  const auto update = [&](int64_t& number, Dim dim) {
    changed |= number != dim.hint();
    number = dim.hint();
  };
  for (int axis = 0; axis < node.rank(); ++axis) update(node->type.shape[axis], node->dims[axis]);
  for (size_t i = 0; i < node->open_attributes.size(); ++i)
    update(node->attributes[i], node->open_attributes[i]);
  if (changed) ++node->revision;
  check_type(node->type, limits_);
}

Value Graph::input(const OpenType& type) { return inputs.emplace_back(add(input_op, {}, type)); }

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

void Graph::count_operations(double count, const char* activity) {
  operations_on_constants_ += count;
  check_count(operations_on_constants_, activity, limits_);
}

void Graph::charge(Value constant) {
  count_operations(operations_of(*constant), "computing the model's constants");
}

void Graph::charge_table(double entries) {
  constexpr double bytes_of_an_entry = 16;
  count_operations(entries, "computing the model's constants");
  table_bytes_ += entries * bytes_of_an_entry;
  if (table_bytes_ > static_cast<double>(limits_.max_bytes)) {
    fail(Code::limit_exceeded, "the tables that the model computes take {:.0f} bytes, and the limit is {}",
         table_bytes_, limits_.max_bytes);
  }
}

double operations_of(const Node& node) {
  const Op& op = *node.op;
  if (op.reference == nullptr) return 0;
  auto count = static_cast<double>(node.type.elements());
  for (const Value input : node.inputs) count += static_cast<double>(input->type.elements());
  if (op.macs != nullptr) count += static_cast<double>(op.macs(node));
  return op.visits == nullptr ? count : count + op.visits(node);
}

void check_operations(double count, const Limits& limits) { check_count(count, "a run", limits); }

void Graph::begin_layer(std::string name, bool numbered) {
  layer_ = layer_names_.size();
  layer_names_.push_back(numbered ? fmt::format("{}_{}", name, layer_) : std::move(name));
}

std::vector<Value> Graph::schedule() {
  // Most nodes are dead after a few passes, so only those that are reached are counted afresh.
  std::vector<Value> order = inputs;
  order.reserve(nodes_.size());
  std::vector<uint8_t> seen(nodes_.size());
  for (const State& kept : states) kept.before->uses = 0;
  for (const Value value : inputs) {
    seen[value->id] = 1;
    value->uses = 0;
  }

  // Depth first with our own stack, since a graph may be far deeper than the thread's.
  std::vector<std::pair<Value, size_t>> path;
  const auto enter = [&](Value value) {
    if (std::exchange(seen[value->id], 1) != 0) {
      ++value->uses;
      return;
    }
    value->uses = 1;
    path.emplace_back(value, 0);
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
  std::ranges::for_each(observed, visit);
  std::ranges::for_each(outputs, visit);
  for (const State& kept : states) {
    if (kept.after) visit(kept.after);
  }
  return order;
}

}  // namespace sprat
