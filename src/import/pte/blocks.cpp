#include "import/pte/blocks.h"

#include <algorithm>

#include "import/aten/language.h"
#include "import/pte/interpreter.h"
#include "import/pte/xnnpack.h"

namespace sprat::pte {
namespace {

// Whether no jump leaves it.
bool is_closed(const Method& method, const Block& block) {
  return block.first <= block.end && block.end <= method.instructions.size() &&
         std::ranges::none_of(std::span(method.instructions).subspan(block.first, block.end - block.first),
                              [&](const Instruction& each) {
                                return each.kind == Instruction::Kind::jump_if_false &&
                                       (each.target < block.first || each.target > block.end);
                              });
}

bool is_call(const Method& method, size_t at, std::string_view name) {
  const Instruction& instruction = method.instructions[at];
  return instruction.kind == Instruction::Kind::kernel && method.operators[instruction.target] == name &&
         instruction.slots.size() == 3;
}

}  // namespace

std::optional<std::array<Block, 2>> sides_of(const Method& method, size_t jump) {
  const size_t second = method.instructions[jump].target;
  if (second <= jump + 1 || second > method.instructions.size()) return {};
  const Instruction& skip = method.instructions[second - 1];
  const bool* condition =
      skip.kind == Instruction::Kind::jump_if_false ? method.get<bool>(skip.slots[0]) : nullptr;
  const std::array<Block, 2> sides = {{{jump + 1, second - 1}, {second, skip.target}}};
  if (condition == nullptr || *condition || !is_closed(method, sides[0]) || !is_closed(method, sides[1]))
    return {};
  return sides;
}

std::optional<CountedLoop> loop_of(const Method& method, size_t jump) {
  const Instruction& back = method.instructions[jump];
  if (jump < back.target + 2 || !is_call(method, jump - 2, "executorch_prim::add.Scalar") ||
      !is_call(method, jump - 1, "executorch_prim::eq.Scalar"))
    return {};
  const SlotList& step = method.instructions[jump - 2].slots;
  const SlotList& test = method.instructions[jump - 1].slots;
  const int64_t* stride = method.get<int64_t>(step[1]);
  const CountedLoop loop = {{back.target, jump - 2}, step[0], test[1]};
  if (stride == nullptr || *stride != 1 || step[2] != loop.turn || test[0] != loop.turn ||
      test[2] != back.slots[0] || method.get<int64_t>(loop.turn) == nullptr ||
      method.get<int64_t>(loop.count) == nullptr || !is_closed(method, loop.body))
    return {};
  return loop;
}

std::multimap<size_t, size_t> loop_ends(const Method& method) {
  std::multimap<size_t, size_t> ends;
  for (size_t at = 0; at < method.instructions.size(); ++at) {
    const Instruction& each = method.instructions[at];
    if (each.kind == Instruction::Kind::jump_if_false && each.target < at) ends.emplace(each.target, at);
  }
  return ends;
}

// A call lists the operator's arguments, then its `out` arguments, then what it returns once more. Operators
// on numbers and operators that work in place have no `out`.
size_t argument_count(const Method& method, const aten::Operator& known, const SlotList& slots) {
  require(!slots.empty(), "the call has no arguments");
  const auto* results = method.get<SlotList>(slots.back());
  size_t trailing = 1;
  if (known.returns == aten::Returns::through_out) {
    const bool one_list = slots.size() >= 2 && method.get<SlotList>(slots[slots.size() - 2]) != nullptr;
    trailing += results == nullptr || one_list ? 1 : results->size();
  }
  require(slots.size() > trailing, "the call has too few arguments");
  return slots.size() - trailing;
}

size_t Accesses::add(const Method& method, const Block& block) {
  size_t seen = 0;
  std::set<int32_t> own;
  const auto note = [&](int32_t slot, bool writes) {
    const auto* list = method.get<SlotList>(slot);
    for (const int32_t each : list != nullptr ? std::span(*list) : std::span<const int32_t>(&slot, 1)) {
      ++seen;
      if (each != no_slot && (writes || !own.contains(each))) (writes ? own : read).insert(each);
    }
  };
  for (const Instruction& instruction :
       std::span(method.instructions).subspan(block.first, block.end - block.first)) {
    const SlotList& slots = instruction.slots;
    SlotList writes;
    size_t arguments = std::min<size_t>(slots.size(), 1);
    if (instruction.kind == Instruction::Kind::move) {
      writes = {slots[1]};
    } else if (instruction.kind == Instruction::Kind::delegate) {
      arguments = 0;
      for (size_t i = 0; i < slots.size(); ++i) {
        method.delegates[instruction.target].xnnpack->writes_argument(i) ? writes.push_back(slots[i])
                                                                         : note(slots[i], false);
      }
    } else if (instruction.kind == Instruction::Kind::kernel &&
               method.operators[instruction.target] == append_row) {
      require(slots.size() == 3, "it takes a tensor, a row and an index");
      arguments = 0;
      note(slots[1], false);
      appended[slots[0]] = slots[2];
      writes = {slots[0]};
    } else if (instruction.kind == Instruction::Kind::kernel) {
      const aten::Operator& known = *aten::find_operator(method.operators[instruction.target]);
      arguments = argument_count(method, known, slots);
      writes = {slots.back()};
      if (known.returns == aten::Returns::in_place) writes.push_back(slots[0]);
      for (const size_t cache : aten::written_caches(known)) {
        if (cache < arguments) writes.push_back(slots[cache]);
      }
    }
    for (const int32_t slot : std::span(slots).first(arguments)) note(slot, false);
    for (const int32_t slot : writes) note(slot, true);
  }
  written.merge(own);
  return seen + block.end - block.first;
}

}  // namespace sprat::pte
