// What the planner must know about an instruction set's kernels, as plain data: it may plan for a CPU that it
// does not run on.
#pragma once

#include "sprat/cpu.h"

namespace sprat {

struct IsaGeometry {
  int vector_bytes;
  int registers;
  bool dot_product;  // A lane multiplies four 8-bit values at a time. Otherwise two 16-bit ones.
  // So many 8-bit weights of one output lie together in a matrix product's panel.
  int weight_word = 2;
  // Where both factors must be signed, this is subtracted from the codes first, and made up for in the bias.
  int code_offset = 0;
  // The dot product is made of widening multiplies, which work on half a vector at a time.
  bool widening_dot = false;

  constexpr int lanes() const { return vector_bytes / 4; }
  // A tile of a matrix product is a few rows by up to this many vectors, all in registers.
  constexpr int panel_vectors() const { return registers / 8; }
  // 8-bit values that one 32-bit lane multiplies at a time.
  constexpr int int8_depth() const { return dot_product ? 4 : 2; }
  // A run of an 8-bit matrix product is padded to a multiple of this.
  constexpr int run_multiple() const { return weight_word > int8_depth() ? weight_word : int8_depth(); }
  // Whether there is a byte multiply that saturates, for use where the weights keep it exact.
  constexpr bool multiplies_bytes() const { return vector_bytes >= 32 && !dot_product; }
  // Whether convolutions have a faster inner loop for small weights, which their packer chooses.
  constexpr bool has_small_weight_math() const { return multiplies_bytes() || widening_dot; }
  // Output pixels that the 8-bit depthwise kernel keeps in registers.
  constexpr int depthwise_tile() const { return registers == 32 ? 7 : 4; }
  // Whether three interleaved columns of a 3x3 depthwise window fit the registers beside its sums.
  constexpr bool slides_in_registers() const {
    return multiplies_bytes() || (dot_product && registers == 32 && !widening_dot);
  }
  // The output rows that such a window computes together.
  constexpr int sliding_band(int stride) const { return dot_product && stride == 1 ? 2 : 1; }
};

#ifdef __arm__
inline constexpr int neon_registers = 16;
#else
inline constexpr int neon_registers = 32;
#endif

constexpr IsaGeometry geometry_of(Isa isa) {
  switch (isa) {
    case Isa::avx2:
      return {32, 16, false};
    case Isa::avxvnni:
      return {32, 16, true, 4};
    case Isa::avx512:
      return {64, 32, false};
    case Isa::avx512vnni:
      return {64, 32, true, 4};
    case Isa::neon:
      return {16, neon_registers, true, 2, 128, true};
    case Isa::dotprod:
      return {16, 32, true, 4, 128};
    case Isa::i8mm:
      return {16, 32, true, 8};
    case Isa::relaxed_dot:
    case Isa::relaxed_vnni:
      return {16, 16, true, 4};
    default:
      return {16, 16, false};
  }
}

}  // namespace sprat
