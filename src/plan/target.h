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

  constexpr IsaGeometry geometry() const { return geometry_of(isa); }
  // Costs are in cycles of a core that starts one 512-bit multiply-add a cycle, or two narrower ones.
  constexpr double vector_cycles() const { return geometry().vector_bytes == 64 ? 1.0 : 0.5; }
  // A dot product without its own instruction is a multiply and an add.
  constexpr double dot_cycles() const { return vector_cycles() * (geometry().dot_product ? 1.0 : 1.3); }
};

}  // namespace sprat
