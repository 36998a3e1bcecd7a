// Computes constants on demand.
#include <unordered_map>

#include "base/failure.h"
#include "graph/graph.h"

namespace sprat {
namespace {

// Larger results are weights on their way to a packer; keeping them would double a model's memory.
constexpr size_t largest_remembered = 16384;
// No weight has so long a recipe. In one that is, a shared value is remembered this often, whatever its size,
// or each reader of a chain would compute it from its start.
constexpr size_t steps_between_checkpoints = 32;

Bytes compute(Value value, std::vector<Bytes>& operands) {
  if (value->op->reference == nullptr) return operands[0];
  const Buffer result(value.type().bytes());
  if (result.size() == 0) return result;
  std::vector<TensorView> views;
  views.reserve(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    operands[i] = operands[i].aligned(byte_size(value.input(i).dtype()));
    views.push_back({value.input(i).type(), const_cast<std::byte*>(operands[i].data())});
  }
  const Status status =
      value->op->reference({value->attributes.data(), views, {value.type(), result.data()}});
  require(status == Status::ok, "{}: {}", value.graph().layer_name(value), describe(status));
  return result;
}

// A value on the way to a constant. Its bytes are dropped once its last reader is computed.
struct Step {
  int readers = 0;
  std::optional<Bytes> bytes;
};

// The values that must be computed, operands first. Depth first with our own stack, as a recipe may be long.
std::vector<Value> recipe_of(Value constant, std::unordered_map<size_t, Step>& steps) {
  std::vector<Value> order;
  std::vector<std::pair<Value, size_t>> path = {{constant, 0}};
  while (!path.empty()) {
    auto& [value, next] = path.back();
    if (next == value->inputs.size()) {
      order.push_back(value);
      path.pop_back();
    } else if (const Value input = value.input(next++); !input->bytes && steps[input->id].readers++ == 0) {
      path.emplace_back(input, 0);
    }
  }
  return order;
}

}  // namespace

Bytes evaluate(Value constant) {
  if (!constant.is_constant()) fail(Code::internal, "{} is not a constant", constant->op->name);
  const size_t alignment = byte_size(constant.dtype());
  if (constant->bytes) return constant->bytes->aligned(alignment);
  std::unordered_map<size_t, Step> steps;
  const std::vector<Value> order = recipe_of(constant, steps);
  for (const Value value : order) value.graph().charge(value);
  const size_t most_bytes = constant.graph().limits().max_bytes;
  size_t held_bytes = 0;
  size_t steps_since_checkpoint = 0;
  Bytes result;
  for (const Value value : order) {
    if (held_bytes / 2 > most_bytes) {
      fail(Code::limit_exceeded, "computing a constant holds {} bytes at once, and the limit is twice {}",
           held_bytes, most_bytes);
    }
    std::vector<Bytes> operands;
    for (const Value input : value->inputs) {
      if (input->bytes) {
        operands.push_back(*input->bytes);
        continue;
      }
      Step& step = steps[input->id];
      operands.push_back(*step.bytes);
      if (--step.readers > 0) continue;
      held_bytes -= step.bytes->size();
      step.bytes.reset();
    }
    result = compute(value, operands);
    bool remembered = result.size() <= largest_remembered;
    if (!remembered && ++steps_since_checkpoint >= steps_between_checkpoints && value->uses > 1) {
      value.graph().charge_table(static_cast<double>(value.type().elements()));
      steps_since_checkpoint = 0;
      remembered = true;
    }
    (remembered ? value->bytes : steps[value->id].bytes) = result;
    held_bytes += remembered ? 0 : result.size();
  }
  return result.aligned(alignment);
}

}  // namespace sprat
