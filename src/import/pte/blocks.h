// The exporter spells `cond`, `map` and `scan` with jumps. This finds them again.
#pragma once

#include <map>
#include <set>

#include "import/aten/operators.h"
#include "import/pte/program.h"

namespace sprat::pte {

// The instructions from `first` up to, not including, `end`.
struct Block {
  size_t first = 0;
  size_t end = 0;
};

// A jump past the first side, which ends with a jump past the second.
std::optional<std::array<Block, 2>> sides_of(const Method& method, size_t jump);

// A body, then `turn += 1`, and a jump back unless `turn == count`.
struct CountedLoop {
  Block body;
  int32_t turn = no_slot;
  int32_t count = no_slot;
};
std::optional<CountedLoop> loop_of(const Method& method, size_t jump);
// The backward jumps, by their targets.
std::multimap<size_t, size_t> loop_ends(const Method& method);

// How many of a kernel call's slots are the operator's arguments.
size_t argument_count(const Method& method, const aten::Operator& known, const SlotList& slots);

// The slots that instructions use, with lists spelled out.
struct Accesses {
  // Returns the number of slots that it has looked at.
  size_t add(const Method& method, const Block& block);

  std::set<int32_t> read;  // Before the block itself writes them.
  std::set<int32_t> written;
  std::map<int32_t, int32_t> appended;  // With the slot of the row's number.
};

}  // namespace sprat::pte
