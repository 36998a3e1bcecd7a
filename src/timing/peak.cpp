#include <algorithm>

#include "base/stopwatch.h"
#include "kernels/geometry.h"
#include "kernels/kernels.h"
#include "kernels/params.h"
#include "sprat/cpu.h"
#include "timing/ratio.h"

namespace sprat {
namespace {

constexpr int32_t rounds = 20'000;

double trial_ms(KernelId id, Isa isa) {
  const PeakParams params = {.rounds = rounds};
  alignas(64) std::byte scratch[8 * 64] = {};
  const KernelFn kernel = find_kernel(id, isa, false);
  const Stopwatch watch;
  kernel({.params = &params, .scratch = scratch});
  return watch.ms();
}

double vectors_per_second(const std::vector<double>& trials_ms) {
  const double ms = timing::mean_below_a_tick(trials_ms).value_or(std::ranges::min(trials_ms));
  return ms > 0 ? 1000.0 * rounds * PeakParams::vectors_a_round / ms : 0;
}

}  // namespace

Peak measure_peak(Isa isa) {
  if (isa == Isa::reference || std::ranges::count(this_cpu().isas, isa) == 0) return {};
  const IsaGeometry geometry = geometry_of(isa);
  // The best of many short trials by turns, since noise only ever slows one down.
  constexpr int trials = 400;
  std::vector<double> floats;
  std::vector<double> codes;
  for (int trial = 0; trial < trials; ++trial) {
    floats.push_back(trial_ms(KernelId::peak_f32, isa));
    codes.push_back(trial_ms(KernelId::peak_u8, isa));
  }
  return {vectors_per_second(floats) * geometry.lanes(),
          vectors_per_second(codes) * geometry.lanes() * geometry.int8_depth()};
}

}  // namespace sprat
