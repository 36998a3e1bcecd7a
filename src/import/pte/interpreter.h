#pragma once

#include "import/aten/operators.h"
#include "import/pte/blocks.h"
#include "import/pte/memory.h"
#include "import/step_budget.h"
#include "ops/control.h"

namespace sprat::pte {

// Appends one row to the result of `map` or `scan`.
inline constexpr std::string_view append_row = "executorch_prim::et_copy_index.tensor";

// Whether `trace` knows this operator, such as `aten::add.out`.
bool is_supported(std::string_view name);

// Whether a method's input slot is one that callers give. Those that hold None or a string are fixed.
bool is_given(const Method& method, int32_t slot);

// A Tracer for a method without a blocker.
void trace(const Method& method, Graph& graph);

class Interpreter {
 public:
  Interpreter(const Method& method, Graph& graph);

  void run();

 private:
  using Item = aten::Item;
  struct Detached;

  void run_block(const Block& block);
  void bind_inputs();
  void check_fixed_number(size_t position, const Item& exported, Value input);
  Value output(int32_t slot);
  size_t step(size_t at);
  std::string place_of(size_t at) const;
  Value truth_of(const Item& condition);
  void call_kernel(size_t target, const SlotList& slots);
  void define_destination(int32_t destination, int32_t source);
  void call_append_row(const SlotList& slots);
  void call_delegate(const XnnpackPayload& payload, const SlotList& slots);
  Item stored(int32_t slot) const;
  Item read(int32_t slot);
  void write(int32_t slot, const Item& item);

  // In control.cpp. The first two give the next instruction, or none if they have left it to be interpreted.
  std::optional<size_t> branch_as_subprogram(size_t jump, Value condition);
  std::optional<size_t> loop_as_subprogram(size_t first, size_t jump);
  Detached detach(std::span<const Block> blocks, Accesses& accesses);
  Value value_in(int32_t slot);
  void set_value(int32_t slot, Value value);

  const Method& method_;
  Graph& graph_;
  Memory memory_;
  StepBudget budget_;
  std::multimap<size_t, size_t> loop_ends_;  // The backward jumps, by their targets.
  std::vector<const aten::Operator*> operators_;
  std::unordered_map<int32_t, Item> numbers_;  // Those that instructions have overwritten.
  std::set<size_t> inseparable_;               // Jumps that have failed to become sub-programs.
  int depth_ = 0;                              // Of bodies within bodies.
  int32_t turn_ = no_slot;                     // In a loop's body: its counter, and the rows that it appends.
  std::map<int32_t, Value> rows_;
};

}  // namespace sprat::pte
