// What the planner must know about an instruction set's kernels, as plain data: it may plan for a CPU that it
// does not run on.
#pragma once

#include "sprat/cpu.h"

namespace sprat {

struct IsaGeometry {
  int vector_bytes;
  int registers;
  bool dot_product;  // Four 8-bit products a lane. Without it, two 16-bit products.

  constexpr int lanes() const { return vector_bytes / 4; }
  // A tile of a matrix product is `tile_rows` by up to `panel_vectors` vectors, all in registers.
  constexpr int panel_vectors() const { return registers / 8; }
  constexpr int tile_rows(int vectors) const { return vectors == panel_vectors() ? 6 : 8; }
  // 8-bit values that one 32-bit lane multiplies at a time.
  constexpr int int8_depth() const { return dot_product ? 4 : 2; }
  // Output pixels that the 8-bit depthwise kernel keeps in registers.
  constexpr int depthwise_tile() const { return registers == 32 ? 7 : 4; }
  // Whether three interleaved columns of a 3x3 depthwise window fit the registers beside its sums.
  constexpr bool slides_in_registers() const { return dot_product && registers == 32; }
};

constexpr IsaGeometry geometry_of(Isa isa) {
  switch (isa) {
    case Isa::avx2:
      return {32, 16, false};
    case Isa::avxvnni:
      return {32, 16, true};
    case Isa::avx512:
      return {64, 32, false};
    case Isa::avx512vnni:
      return {64, 32, true};
    default:
      return {16, 16, false};
  }
}

}  // namespace sprat
