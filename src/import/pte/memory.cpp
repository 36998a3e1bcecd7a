#include "import/pte/memory.h"

#include <algorithm>

#include "base/failure.h"
#include "ops/generate.h"
#include "ops/layout.h"

namespace sprat::pte {

Memory::Memory(Graph& graph, const Method& method)
    : graph_(graph), method_(method), last_written_(method.slots.size()) {
  if (!method.inputs.empty()) first_input_ = std::ranges::min(method.inputs);
  for (int32_t slot = 0; slot < std::ssize(method.slots); ++slot) {
    if (method.tensor(slot) != nullptr && is_buffer(slot))
      first_slot_named_.emplace(method.tensor(slot)->name, slot);
  }
}

// A tensor outside the memory plan shares its bytes with no other, but a view of a buffer has its name.
Address Memory::address_of(int32_t slot) const {
  const TensorSlot& tensor = *method_.tensor(slot);
  if (tensor.address) return *tensor.address;
  return {UINT32_MAX, static_cast<uint64_t>(is_buffer(slot) ? first_slot_named_.at(tensor.name) : slot)};
}

// The exporter lists a module's buffers before its inputs.
bool Memory::is_buffer(int32_t slot) const {
  const TensorSlot& tensor = *method_.tensor(slot);
  return tensor.address ? slot < first_input_ : !tensor.name.empty() && !tensor.data;
}

bool Memory::is_state(int32_t slot) const {
  const TensorSlot& tensor = *method_.tensor(slot);
  return (tensor.address && tensor.address->arena == method_.shared_arena) || is_buffer(slot);
}

bool Memory::is_defined(int32_t slot) const {
  return last_written_[static_cast<size_t>(slot)] || method_.tensor(slot)->data || is_state(slot);
}

bool Memory::holds(int32_t slot) const {
  const auto found = cells_.find(address_of(slot));
  if (found == cells_.end()) return is_state(slot);
  const Cell& cell = found->second;
  if (cell.writer == slot || !cell.value) return cell.writer == slot;
  const Value own = last_written_[static_cast<size_t>(slot)];
  const TensorType& type = own ? own->type : method_.tensor(slot)->type;
  return type.dtype == cell.value.dtype() && type.elements() == cell.value->type.elements();
}

Value Memory::read(int32_t slot) {
  auto found = cells_.find(address_of(slot));
  if (found == cells_.end()) found = cells_.emplace(address_of(slot), first_contents(slot)).first;
  const Cell& cell = found->second;
  if (!cell.value) write(cell.writer, ops::concat(cell.rows, 0));
  if (cell.writer == slot) return cell.value;
  const Value own = last_written_[static_cast<size_t>(slot)];
  const OpenType type = own ? own.open_type() : method_.tensor(slot)->type;
  require(type.dtype == cell.value.dtype() && type.shape.elements() == cell.value.elements(),
          "value {} is {} {}, but its memory holds {} {}", slot, type.dtype, type.shape, cell.value.dtype(),
          cell.value.dims());
  return ops::reshape(cell.value, type.shape);
}

void Memory::write(int32_t slot, Value value) {
  const TensorSlot& tensor = *method_.tensor(slot);
  // As in ExecuTorch, one dimension may pass its bound if the whole still fits.
  const bool fits =
      tensor.dynamic ? value.rank() == tensor.type.shape.rank() : value.dims() == tensor.type.shape;
  require(fits && value.dtype() == tensor.type.dtype, "the result is {} {}, but the file says {} {}",
          value.dtype(), value.dims(), tensor.type.dtype, tensor.type.shape);
  const Address address = address_of(slot);
  if (is_buffer(slot) && !cells_.contains(address) && !is_body_) open_state(slot);
  cells_[address] = {value, slot};
  last_written_[static_cast<size_t>(slot)] = value;
}

void Memory::append_row(int32_t slot, int64_t index, Value row) {
  Cell& cell = cells_[address_of(slot)];
  if (index == 0) cell = {{}, slot};
  require(cell.writer == slot && index == std::ssize(cell.rows), "row {} follows {} rows", index,
          cell.rows.size());
  cell.rows.push_back(ops::with_rank(row, row.rank() + 1));
}

Memory::Cell Memory::first_contents(int32_t slot) {
  const TensorSlot& tensor = *method_.tensor(slot);
  if (tensor.type.elements() == 0) return {ops::full(graph_, tensor.type, 0), slot};
  if (tensor.data && !tensor.address) {
    return {constant_in_order(graph_, tensor.type, tensor.order, *tensor.data), slot};
  }
  require((tensor.address || is_buffer(slot)) && !is_body_, "value {} is read before anything writes it",
          slot);
  return open_state(slot);
}

Memory::Cell Memory::open_state(int32_t slot) {
  const Address address = address_of(slot);
  if (first_slot_at_.empty()) {
    for (int32_t other = 0; other < std::ssize(method_.slots); ++other) {
      if (method_.tensor(other) != nullptr) first_slot_at_.emplace(address_of(other), other);
    }
  }
  // `slot` may be a view. The buffer itself comes first, and has the name and the initial value.
  const int32_t owner = first_slot_at_.at(address);
  const TensorSlot& tensor = *method_.tensor(owner);
  std::string key = tensor.name;
  if (tensor.address && address.arena == method_.shared_arena) {
    key = fmt::format("shared buffer at {}", address.offset);
  } else if (tensor.address) {
    key =
        fmt::format("{}: buffer {}", method_.name, tensor.name.empty() ? std::to_string(owner) : tensor.name);
  }
  const TensorType in_memory = tensor.type.with_shape(permuted(tensor.type.shape, tensor.order));
  const Value before = graph_.state(key, in_memory, tensor.data.value_or(Bytes()));
  const Value logical = ops::transpose(before, inverse_order(tensor.order));
  states_.push_back({graph_.states.size() - 1, owner, logical});
  return {logical, owner};
}

void Memory::store_states() {
  for (const OpenState& state : states_) {
    const Value last = read(state.slot);
    if (last == state.first) continue;
    const Value after = ops::transpose(last, method_.tensor(state.slot)->order);
    require(after.open_type() == graph_.states[state.index].before.open_type(), "state {} changes its shape",
            state.slot);
    graph_.states[state.index].after = after;
  }
}

}  // namespace sprat::pte
