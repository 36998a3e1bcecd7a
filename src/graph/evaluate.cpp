// Computes constants on demand.
#include <mutex>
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

// Several threads pack weights at once. They hold this while they read or change a graph, and so for all but
// the arithmetic.
std::mutex graph_access;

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

// How a constant is computed. Each step's bytes are dropped after the last step that reads them.
class Recipe {
 public:
  // Depth first with our own stack, as a recipe may be long.
  explicit Recipe(Value constant) : graph_(constant.graph()) {
    std::vector<std::pair<Value, size_t>> path = {{constant, 0}};
    while (!path.empty()) {
      auto& [value, next] = path.back();
      if (next == value->inputs.size()) {
        add_step(value);
        path.pop_back();
      } else if (const Value input = value.input(next++); !input->bytes && !step_of_.contains(input->id)) {
        path.emplace_back(input, 0);
      }
    }
  }

  void check_limits() const {
    std::vector<uint64_t> dropped(steps_.size());
    uint64_t held = 0;
    for (size_t i = 0; i < steps_.size(); ++i) {
      const Value value = steps_[i].value;
      graph_.charge(value);
      const size_t bytes = value->op->reference == nullptr ? 0 : value.type().bytes();
      held += bytes;
      // Two operands and a result.
      if (held / 3 > graph_.limits().max_bytes) {
        fail(Code::limit_exceeded,
             "computing a constant holds {} bytes at once, and the limit is three times {}", held,
             graph_.limits().max_bytes);
      }
      dropped[steps_[i].last_reader] += bytes;
      held -= dropped[i];
    }
  }

  Bytes run(std::unique_lock<std::mutex>& access) {
    size_t steps_since_checkpoint = 0;
    for (size_t i = 0; i < steps_.size(); ++i) {
      const Value value = steps_[i].value;
      std::vector<Bytes> operands;
      for (const Value input : value->inputs)
        operands.push_back(input->bytes ? *input->bytes : step(input).bytes);
      for (const Value input : value->inputs) {
        if (!input->bytes && step(input).last_reader == i) step(input).bytes = {};
      }
      access.unlock();
      const Bytes& result = steps_[i].bytes = compute(value, operands);
      access.lock();
      if (result.size() <= largest_remembered) {
        value->bytes = result;
      } else if (++steps_since_checkpoint >= steps_between_checkpoints && value->uses > 1) {
        graph_.charge_table(static_cast<double>(value.type().elements()));
        steps_since_checkpoint = 0;
        value->bytes = result;
      }
    }
    return steps_.back().bytes;
  }

 private:
  struct Step {
    Value value;
    size_t last_reader;
    Bytes bytes;
  };

  Step& step(Value value) { return steps_[step_of_.at(value->id)]; }

  void add_step(Value value) {
    for (const Value input : value->inputs) {
      if (!input->bytes) step(input).last_reader = steps_.size();
    }
    step_of_.emplace(value->id, steps_.size());
    steps_.push_back({value, steps_.size()});
  }

  Graph& graph_;
  std::vector<Step> steps_;  // Operands first.
  std::unordered_map<size_t, size_t> step_of_;
};

}  // namespace

Bytes evaluate(Value constant) {
  if (!constant.is_constant()) fail(Code::internal, "{} is not a constant", constant->op->name);
  const size_t alignment = byte_size(constant.dtype());
  if (constant.is(constant_op)) return constant->bytes->aligned(alignment);
  std::unique_lock access(graph_access);
  if (constant->bytes) return constant->bytes->aligned(alignment);
  Recipe recipe(constant);
  recipe.check_limits();
  return recipe.run(access).aligned(alignment);
}

}  // namespace sprat
