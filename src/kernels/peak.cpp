// Nothing but multiply-adds, to measure the ceiling. Params: PeakParams. Scratch: eight vectors of zeros.
#include "kernels/simd/simd.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

template <class V, class Accumulate>
Status saturate_multipliers(const Work& work, Accumulate accumulate) {
  constexpr int rows = PeakParams::vectors_a_round / 2;
  auto* operands = reinterpret_cast<volatile V*>(work.scratch);
  V sums[rows][2] = {};
  for (int32_t round = params_of<PeakParams>(work).rounds; round != 0; --round) {
    const V left = operands[rows];
    const V right = operands[rows + 1];
    SPRAT_UNROLL
    for (int r = 0; r < rows; ++r) {
      const V word = operands[r];
      sums[r][0] = accumulate(sums[r][0], word, left);
      sums[r][1] = accumulate(sums[r][1], word, right);
    }
  }
  SPRAT_UNROLL
  for (int r = 0; r < rows; ++r) operands[r] = sums[r][0] + sums[r][1];
  return Status::ok;
}

}  // namespace

Status peak_f32(const Work& work) {
  return saturate_multipliers<F32>(work, [](F32 sum, F32 a, F32 b) { return multiply_add(a, b, sum); });
}

Status peak_u8(const Work& work) {
  return saturate_multipliers<I32>(work, [](I32 sum, I32 a, I32 b) { return dot(sum, a, b); });
}

}  // namespace sprat::kernels::SPRAT_SET
