#pragma once

#include <cstdint>

namespace sprat {

// One run of a panel for x86's byte multiply (IsaGeometry::multiplies_bytes), where a step has four weights
// of each output. This table comes first, then a uint16 for each of its entries, with that step's offset in
// the run's input. The weights follow in the same order.
struct ByteRun {
  uint16_t own_steps;  // The room that the table takes.
  uint16_t joined;  // Steps whose products are added to the next step's in 16 bits. An entry stands for both.
  uint16_t single;
  uint16_t split;  // Steps that must be done twice, with one weight of each pair.
};

}  // namespace sprat
