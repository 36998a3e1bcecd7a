#include <algorithm>
#include <chrono>

#include "kernels/geometry.h"
#include "kernels/kernels.h"
#include "kernels/params.h"
#include "sprat/cpu.h"

namespace sprat {
namespace {

// The best of many short trials, since noise only ever slows one down.
double vectors_per_second(KernelId id, Isa isa) {
  constexpr int trials = 40;
  const PeakParams params = {.rounds = 100'000};
  alignas(64) std::byte scratch[8 * 64] = {};
  const KernelFn kernel = find_kernel(id, isa, false);
  auto best = std::chrono::duration<double>::max();
  for (int trial = 0; trial < trials; ++trial) {
    const auto start = std::chrono::steady_clock::now();
    kernel({.params = &params, .scratch = scratch});
    best = std::min<std::chrono::duration<double>>(best, std::chrono::steady_clock::now() - start);
  }
  return params.rounds * PeakParams::vectors_a_round / best.count();
}

}  // namespace

Peak measure_peak(Isa isa) {
  if (isa == Isa::reference || std::ranges::count(this_cpu().isas, isa) == 0) return {};
  const IsaGeometry geometry = geometry_of(isa);
  return {vectors_per_second(KernelId::peak_f32, isa) * geometry.lanes(),
          vectors_per_second(KernelId::peak_u8, isa) * geometry.lanes() * geometry.int8_depth()};
}

}  // namespace sprat
