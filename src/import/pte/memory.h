// What each of a method's tensors holds at one moment of a trace.
//
// A plan is not in single-assignment form. A view may leave no instruction, only a second tensor at the same
// address, and unrelated tensors reuse addresses. So a read gets the latest write to its address. A tensor
// that is read before anything writes it is state, which lives from one call to the next.
#pragma once

#include <map>

#include "import/pte/program.h"

namespace sprat::pte {

class Memory {
 public:
  Memory(Graph& graph, const Method& method);

  // The slots hold tensors. Values have the logical shape, whatever the slot's order in memory.
  Value read(int32_t slot);
  void write(int32_t slot, Value value);
  // Builds a tensor along its first axis. Row 0 starts afresh.
  void append_row(int32_t slot, int64_t index, Value row);
  // Whether a read would find something that was meant to be read, rather than uninitialised bytes.
  bool is_defined(int32_t slot) const;
  bool is_state(int32_t slot) const;
  // Whether a read would give a state or the result of an instruction.
  bool holds(int32_t slot) const;
  // The graph is a sub-program's body, which has no state of its own. It is given what it reads of that.
  void become_body() { is_body_ = true; }
  // Tells the graph what each state holds at the end of the call.
  void store_states();

 private:
  struct Cell {
    Value value;
    int32_t writer = no_slot;
    std::vector<Value> rows;  // Joined when first read, since joining after each would take quadratic time.
  };
  struct OpenState {
    size_t index;  // In the graph's states.
    int32_t slot;
    Value first;
  };

  Address address_of(int32_t slot) const;
  bool is_buffer(int32_t slot) const;
  Cell first_contents(int32_t slot);
  Cell open_state(int32_t slot);

  Graph& graph_;
  const Method& method_;
  bool is_body_ = false;
  int32_t first_input_ = 0;
  std::map<std::string_view, int32_t> first_slot_named_;
  std::map<Address, Cell> cells_;
  std::map<Address, int32_t> first_slot_at_;  // Filled when the first state is found.
  std::vector<Value> last_written_;           // By slot.
  std::vector<OpenState> states_;
};

}  // namespace sprat::pte
