#include <algorithm>

#include "base/stopwatch.h"
#include "kernels/geometry.h"
#include "kernels/kernels.h"
#include "kernels/params.h"
#include "sprat/cpu.h"

namespace sprat {
namespace {

double vectors_per_second(KernelId id, Isa isa) {
  const PeakParams params = {.rounds = 20'000};
  alignas(64) std::byte scratch[8 * 64] = {};
  const KernelFn kernel = find_kernel(id, isa, false);
  const Stopwatch watch;
  kernel({.params = &params, .scratch = scratch});
  return 1000.0 * params.rounds * PeakParams::vectors_a_round / watch.ms();
}

}  // namespace

Peak measure_peak(Isa isa) {
  if (isa == Isa::reference || std::ranges::count(this_cpu().isas, isa) == 0) return {};
  const IsaGeometry geometry = geometry_of(isa);
  // The best of many short trials by turns, since noise only ever slows one down.
  constexpr int trials = 400;
  double floats = 0;
  double codes = 0;
  for (int trial = 0; trial < trials; ++trial) {
    floats = std::max(floats, vectors_per_second(KernelId::peak_f32, isa));
    codes = std::max(codes, vectors_per_second(KernelId::peak_u8, isa));
  }
  return {floats * geometry.lanes(), codes * geometry.lanes() * geometry.int8_depth()};
}

}  // namespace sprat
