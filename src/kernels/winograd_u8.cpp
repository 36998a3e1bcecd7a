// Winograd with the exact sums of a direct convolution. Transformed inputs are at most 100 * 255, and the
// weight transform is scaled to whole numbers, so both fit 16 bits. Everything after that is right modulo
// 2^32, and yields the sum times 4 (tile 2) or times 576 = 9 * 64 (tile 4). Multiplying by the inverse of 9
// and shifting recovers the sum, provided that it fits the 30 or 26 bits that remain: the planner proves that
// from the weights.
#include "kernels/tiles.h"
#include "kernels/winograd.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

struct Codes {
  using Stored = uint8_t;
  using Transformed = I16;
  using Sum = U32;
  static constexpr ptrdiff_t header_words = 2;
  static constexpr int last_factor = 4;  // In the weights it would not fit 16 bits.
  static constexpr auto multiply = multiply_pairs;

  SPRAT_INLINE static I16 load(const uint8_t* pixel, ptrdiff_t channels) {
    return widen<I16>(load_first<Vec<uint8_t, vector_bytes / 2>>(pixel, channels));
  }

  struct Output {
    U32 bias;
    F32 scale;
    CodePacker<> pack;
    ptrdiff_t channels;

    Output(const WinogradParams& p, const std::byte* header, ptrdiff_t count)
        : bias(SPRAT_SET::load<U32>(header)),
          scale(SPRAT_SET::load<F32>(header + 4 * round_up(p.outputs, lanes))),
          pack(p.range),
          channels(count) {}

    template <int Side>
    SPRAT_INLINE void store(std::byte* to, ptrdiff_t stride, const U32 (&sums)[Side], ptrdiff_t count) const {
      const auto finish = [&](int i) {
        constexpr uint32_t inverse_of_9 = 0x38e38e39;
        const U32 scaled = sums[i % (Side - 2)];
        const I32 sum = Side == 6 ? bits_as<I32>(scaled * inverse_of_9) >> 6 : bits_as<I32>(scaled) >> 2;
        return rescale(bits_as<I32>(bits_as<U32>(sum) + bias), scale);
      };
      const U8 codes = pack.in_order(finish(0), finish(1), finish(2), finish(3));
      unroll<Side - 2>([&]<int I>() __attribute__((always_inline)) {
        if (I < count) store_first(to + I * stride, piece<lanes, I>(codes), channels);
      });
    }
  };
};

}  // namespace

const std::byte* multiply_pairs(const Product& product) { return Tiles<PairMath>::multiply(product); }

Status winograd_u8(const Work& work) { return run_winograd<Codes>(work); }

}  // namespace sprat::kernels::SPRAT_SET
