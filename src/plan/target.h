#pragma once

#include "kernels/geometry.h"

namespace sprat {

// The machine that a plan is for. The planner never asks the CPU that it runs on.
struct Target {
  Isa isa = Isa::scalar;
  bool byte_permute = false;
  int threads = 1;
  size_t l1_bytes = size_t{32} << 10;
  size_t l2_bytes = size_t{512} << 10;
  bool fp16 = false;  // Dense float layers may use fp16 arithmetic.

  constexpr IsaGeometry geometry() const { return geometry_of(isa); }
  // Costs are in cycles of a core that starts one 512-bit multiply-add a cycle, or two narrower ones.
  constexpr double vector_cycles() const { return geometry().vector_bytes == 64 ? 1.0 : 0.5; }
  // For one vector of a step of an 8-bit matrix product. Without an instruction for it, that takes several.
  constexpr double dot_cycles() const {
    if (geometry().widening_dot) return 3.3 * vector_cycles();
    return vector_cycles() * (geometry().weight_word == 8 ? 0.6 : geometry().dot_product ? 1.0 : 1.3);
  }
  // Likewise of a 16-bit one, for which Arm has no dot product.
  constexpr double pair_cycles() const {
    return geometry().dot_product && geometry().vector_bytes == 16 ? 2.2 * vector_cycles() : dot_cycles();
  }
};

}  // namespace sprat
