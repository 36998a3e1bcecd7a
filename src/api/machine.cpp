#include "api/machine.h"

#include <functional>
#include <random>

#include "plan/arena.h"

namespace sprat {

std::byte* Machine::state_memory(const State& state) {
  const size_t bytes = state.before.type().bytes();
  auto found = states_.find(state.key);
  if (found == states_.end()) {
    found =
        states_.emplace(state.key, StateMemory{Buffer(bytes), state.initial, state.starts_at_random}).first;
    // A new buffer is zeros already, and its pages are better left untouched.
    if (state.initial.size() != 0 || state.starts_at_random) reset(found->second);
  }
  require(found->second.buffer.size() == bytes, "state '{}' has {} bytes here and {} elsewhere",
          printable(state.key), bytes, found->second.buffer.size());
  return found->second.buffer.data();
}

void Machine::reset(const StateMemory& state) const {
  if (state.starts_at_random) {
    std::random_device entropy;
    *state.buffer.as<uint64_t>() =
        seed_ ? std::mt19937_64(*seed_)() : std::uniform_int_distribution<uint64_t>()(entropy);
  } else if (state.initial.size() == 0) {
    std::memset(state.buffer.data(), 0, state.buffer.size());
  } else {
    std::memcpy(state.buffer.data(), state.initial.data(), state.buffer.size());
  }
}

void Machine::reset_states() {
  for (const auto& [key, state] : states_) reset(state);
}

LoadedPlan Machine::load(Plan plan, const Graph& graph) {
  const size_t working_bytes = plan.arena_bytes + plan.scratch_bytes * pool_.threads();
  if (working_bytes > arena_.size()) arena_ = Buffer(working_bytes);
  const size_t counters = shared_counters(plan.program(), pool_.threads());
  if (counters > counters_.size()) counters_ = std::vector<SharedCounter>(counters);

  LoadedPlan loaded = {.slots = std::vector<std::byte*>(plan.first_state_slot),
                       .output_block = Buffer(plan.output_bytes),
                       .input_copies = std::vector<Buffer>(graph.inputs.size())};
  loaded.slots[Plan::output_slot] = loaded.output_block.data();
  for (const State& state : graph.states) loaded.slots.push_back(state_memory(state));
  for (const Bytes& constant : plan.constants)
    loaded.slots.push_back(const_cast<std::byte*>(constant.data()));
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const TensorType& type = graph.outputs[i].type();
    loaded.outputs.push_back(Tensor::borrow(type.dtype, type.shape,
                                            loaded.output_block.data() + plan.output_offsets[i],
                                            loaded.output_block.owner()));
  }
  loaded.plan = std::move(plan);
  return loaded;
}

void Machine::run(LoadedPlan& loaded, std::span<const Tensor> inputs, Monitor* monitor) {
  loaded.slots[Plan::arena_slot] = arena_.data();
  const Buffer& outputs = loaded.output_block;
  for (size_t i = 0; i < inputs.size(); ++i) {
    auto* data = static_cast<std::byte*>(inputs[i].data());
    // A recurrent model gets its last outputs back, and this run would overwrite them while it reads.
    if (std::greater_equal()(data, outputs.data()) && std::less()(data, outputs.data() + outputs.size())) {
      Buffer& copy = loaded.input_copies[i];
      if (copy.data() == nullptr) copy = Buffer(inputs[i].bytes());
      data = static_cast<std::byte*>(std::memcpy(copy.data(), data, copy.size()));
    }
    loaded.slots[Plan::first_input_slot + i] = data;
  }
  const Memory memory = {loaded.slots.data(), arena_.data() + loaded.plan.arena_bytes};
  const Outcome outcome = execute(loaded.plan.program(), memory, monitor, pool_, counters_.data());
  if (outcome.status != Status::ok) {
    fail(Code::invalid_input, "{}: {}", printable(loaded.plan.step_infos[outcome.step].name),
         describe(outcome.status));
  }
}

}  // namespace sprat
