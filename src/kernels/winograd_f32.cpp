#include "kernels/winograd.h"
#include "kernels/winograd_guard.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

struct Floats {
  using Stored = float;
  using Transformed = F32;
  using Sum = F32;
  static constexpr ptrdiff_t header_words = 1;
  static constexpr int last_factor = 1;
  static constexpr auto multiply = multiply_floats;

  SPRAT_INLINE static F32 load(const float* pixel, ptrdiff_t channels) {
    return load_first<F32>(pixel, channels * 4);
  }

  struct Output {
    F32 bias;
    Clamp clamp;
    ptrdiff_t bytes;

    Output(const WinogradParams& p, const std::byte* header, ptrdiff_t channels)
        : bias(SPRAT_SET::load<F32>(header)), clamp(p.range), bytes(channels * 4) {}

    template <int Side>
    SPRAT_INLINE void store(std::byte* to, ptrdiff_t stride, const F32 (&sums)[Side], ptrdiff_t count) const {
      SPRAT_UNROLL
      for (ptrdiff_t i = 0; i < Side - 2; ++i) {
        if (i < count) store_first(to + i * stride, clamp(sums[i] + bias), bytes);
      }
    }
  };
};

}  // namespace

Status winograd_f32(const Work& work) {
  run_winograd<Floats>(work);
  if (params_of<WinogradParams>(work).tile == 4) {
    WinogradGuard<4>(work).run();
  } else {
    WinogradGuard<2>(work).run();
  }
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
