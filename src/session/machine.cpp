#include "session/machine.h"

#include <algorithm>
#include <functional>
#include <random>
#include <utility>

#include "base/system.h"
#include "plan/arena.h"

namespace sprat {
namespace {

// A buffer that grows does so by half, so that a growing cache seldom needs fresh pages.
void reserve(Buffer& buffer, size_t bytes) {
  if (bytes > buffer.size()) buffer = Buffer(std::max(bytes, buffer.size() + buffer.size() / 2));
}

// `own` is the tensor that the session keeps of it, if any.
bool is_in_use(const Buffer& buffer, const Tensor* own, std::span<const Tensor> inputs) {
  if (buffer.owner().use_count() > (own != nullptr && own->data() == buffer.data() ? 2 : 1)) return true;
  // Another thread may have just let go of it. Taking a share orders its last reads before our writes.
  const std::shared_ptr<std::byte> share = std::weak_ptr(buffer.owner()).lock();
  return std::ranges::any_of(inputs, [&](const Tensor& tensor) {
    const auto* data = static_cast<const std::byte*>(tensor.data());
    return std::greater_equal()(data, share.get()) && std::less()(data, share.get() + buffer.size());
  });
}

// Under one seed, a sub-program must not draw the numbers of the graph around it.
uint64_t stream_of(const State& state) {
  Fingerprint print;
  print.mix(state.key.data(), state.key.size());
  return print.low;
}

}  // namespace

void Arena::reserve(size_t bytes) {
  constexpr size_t alignment = 64;
  constexpr size_t worth_a_system_call = size_t{256} << 10;
  if (bytes <= size_) return;
  void* larger = std::realloc(block_.get(), bytes + alignment);
  if (larger == nullptr) throw std::bad_alloc();
  static_cast<void>(block_.release());
  block_.reset(larger);
  data_ = static_cast<std::byte*>(larger) + (alignment - reinterpret_cast<uintptr_t>(larger) % alignment);
  if (bytes - size_ >= worth_a_system_call) prefault(data_ + size_, bytes - size_);
  size_ = bytes;
}

std::byte* Machine::state_memory(const State& state) {
  const size_t bytes = state.before.type().bytes();
  auto found = states_.find(state.key);
  if (found == states_.end()) {
    found = states_
                .emplace(state.key,
                         StateMemory{Buffer(bytes), state.initial, state.starts_at_random, stream_of(state)})
                .first;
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
        seed_ ? std::mt19937_64(*seed_ + state.stream)() : std::uniform_int_distribution<uint64_t>()(entropy);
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
  arena_.reserve(plan.arena_bytes + plan.scratch_bytes * pool_.threads());
  const size_t counters = shared_counters(plan.program(), pool_.threads());
  if (counters > counters_.size()) counters_ = std::vector<SharedCounter>(counters);

  std::vector<std::byte*> slots(plan.first_state_slot);
  for (const State& state : graph.states) slots.push_back(state_memory(state));
  for (const Bytes& constant : plan.constants) slots.push_back(const_cast<std::byte*>(constant.data()));
  return {std::move(plan), std::move(slots)};
}

void Machine::run(LoadedPlan& loaded, std::span<const Tensor> inputs, Outputs& outputs, Monitor* monitor) {
  const Plan& plan = loaded.plan;
  const size_t count = plan.output_types.size();
  outputs.rooms.resize(count);
  std::vector<Buffer> replaced;  // Inputs may lie in them.
  for (size_t i = 0; i < count; ++i) {
    if (plan.forwarded[i]) continue;
    Outputs::Room& room = outputs.rooms[i];
    const Tensor* last = i < outputs.tensors.size() ? &outputs.tensors[i] : nullptr;
    if (is_in_use(room.block, last, inputs)) std::swap(room.block, room.spare);
    if (is_in_use(room.block, last, inputs)) replaced.push_back(std::exchange(room.block, {}));
    reserve(room.block, std::max<size_t>(plan.output_types[i].bytes(), 1));
    if (outputs.needs_spares && room.spare.size() == 0) room.spare = Buffer(room.block.size());
    loaded.slots[first_output_slot + i] = room.block.data();
  }
  loaded.slots[arena_slot] = arena_.data();
  for (size_t i = 0; i < inputs.size(); ++i)
    loaded.slots[first_output_slot + count + i] = static_cast<std::byte*>(inputs[i].data());
  const Memory memory = {loaded.slots.data(), arena_.data() + plan.arena_bytes};
  const Outcome outcome = execute(plan.program(), memory, monitor, pool_, counters_.data());
  if (outcome.status != Status::ok)
    fail(Code::invalid_input, "{}: {}", printable((*plan.step_names)[outcome.step]),
         describe(outcome.status));

  // Only now, since `inputs` may be these very tensors.
  outputs.tensors.resize(count);
  for (size_t i = 0; i < count; ++i) {
    const TensorType& type = plan.output_types[i];
    const Buffer& block = outputs.rooms[i].block;
    Tensor& tensor = outputs.tensors[i];
    if (const std::optional<size_t> input = plan.forwarded[i]) {
      tensor = inputs[*input];
    } else if (tensor.data() != block.data() || tensor.shape() != type.shape) {
      tensor = Tensor::borrow(type.dtype, type.shape, block.data(), block.owner());
    }
  }
}

}  // namespace sprat
