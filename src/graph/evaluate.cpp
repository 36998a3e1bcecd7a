// Computes constants on demand.
#include <unordered_map>

#include "base/failure.h"
#include "graph/graph.h"

namespace sprat {
namespace {

// Larger results are weights on their way to a packer; keeping them would double a model's memory.
constexpr size_t largest_remembered = 16384;

Bytes compute(Value value, std::vector<Bytes>& operands) {
  if (value->op->reference == nullptr) return operands[0];
  value.graph().charge(value);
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

}  // namespace

Bytes evaluate(Value constant) {
  if (!constant.is_constant()) fail(Code::internal, "{} is not a constant", constant->op->name);
  std::unordered_map<size_t, Bytes> large;
  const auto known = [&](Value value) -> const Bytes* {
    if (value->bytes) return &*value->bytes;
    const auto found = large.find(value->id);
    return found == large.end() ? nullptr : &found->second;
  };
  std::vector<Value> pending = {constant};
  while (!pending.empty()) {
    const Value value = pending.back();
    if (known(value) != nullptr) {
      pending.pop_back();
      continue;
    }
    std::vector<Bytes> operands;
    for (const Value input : value->inputs) {
      if (const Bytes* bytes = known(input)) {
        operands.push_back(*bytes);
      } else {
        pending.push_back(input);
      }
    }
    if (operands.size() < value->inputs.size()) continue;
    Bytes result = compute(value, operands);
    if (result.size() <= largest_remembered) {
      value->bytes = std::move(result);
    } else {
      large.emplace(value->id, std::move(result));
    }
  }
  return known(constant)->aligned(byte_size(constant.dtype()));
}

}  // namespace sprat
