// Codes by the double rounding of CMSIS-NN and TFLite Micro: `scale_q31` in ops/elements.h.
#include "kernels/elementwise.h"
#include "kernels/fixed_point_params.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

// x * multiplier / 2^31, with halves rounded up.
SPRAT_INLINE I32 high_product(I32 x, I32 multiplier) {
#if defined(SPRAT_NEON) || defined(SPRAT_ARMV7)
  return vqrdmulhq_s32(x, multiplier);
#else
  using U64 = Vec<uint64_t>;
  // Of the even lanes.
  const auto products = [](U64 a, U64 b) {
#if defined(__AVX512F__)
    return bits_as<U64>(_mm512_maskz_mul_epi32(0xff, bits_as<__m512i>(a), bits_as<__m512i>(b)));
#elif defined(__AVX2__)
    return bits_as<U64>(_mm256_mul_epi32(bits_as<__m256i>(a), bits_as<__m256i>(b)));
#else
    using I64 = Vec<int64_t>;
    return bits_as<U64>((bits_as<I64>(a << 32) >> 32) * (bits_as<I64>(b << 32) >> 32));
#endif
  };
  const U64 a = bits_as<U64>(x);
  const U64 b = bits_as<U64>(multiplier);
  const U64 even = (products(a, b) + (1 << 30)) >> 31;
  const U64 odd = (products(a >> 32, b >> 32) + (1 << 30)) << 1;
  constexpr uint64_t low_half = UINT32_MAX;
  return bits_as<I32>((even & low_half) | (odd & ~low_half));
#endif
}

class Factors {
 public:
  Factors() = default;
  SPRAT_INLINE Factors(I32 multiplier, I32 shift)
      : multiplier_(multiplier),
        left_(shift & ~(shift >> 31)),
        right_(left_ - shift),
        dropped_(bits_as<I32>((splat<U32>(1U) << bits_as<U32>(right_)) - 1U)) {}
  SPRAT_INLINE explicit Factors(Q31Factor factor)
      : Factors(splat<I32>(factor.multiplier), splat<I32>(factor.shift)) {}

  // The second rounding takes halves away from zero. A comparison gives -1 where it holds.
  SPRAT_INLINE I32 operator()(I32 x) const {
    const I32 high = high_product(bits_as<I32>(bits_as<U32>(x) << bits_as<U32>(left_)), multiplier_);
    return (high >> right_) - ((high & dropped_) > (dropped_ >> 1) - (high >> 31));
  }

 private:
  I32 multiplier_;
  I32 left_;
  I32 right_;
  I32 dropped_;
};

SPRAT_INLINE I32 wrapping_sum(I32 a, I32 b) { return bits_as<I32>(bits_as<U32>(a) + bits_as<U32>(b)); }

// The upper half of each code is 0.
SPRAT_INLINE I32 add_products(I32 sum, I32 codes, I32 weights) {
  return has_pair_products ? dot_pairs(sum, codes, weights) : wrapping_sum(sum, codes * weights);
}

}  // namespace

// A vector of channels keeps its factors in registers, and four pixels are narrowed together.
Status rescale_u8(const Work& work) {
  const auto p = params_of<RescaleSumsParams>(work);
  const ptrdiff_t channels = p.extent.channels;
  const ptrdiff_t pixels = ptrdiff_t{work.row_end - work.row_begin} * p.extent.columns;
  const CodePacker pack(p.range);
  // Passes over a block of pixels find it in the first-level cache.
  const ptrdiff_t block = round_up(ceil_div(4096, channels), 4);
  for (ptrdiff_t first = 0; first < pixels; first += block) {
    const ptrdiff_t last = least(first + block, pixels) - 1;
    for_pieces<lanes>(
        work.channel_begin, work.channel_end - work.channel_begin,
        [&](ptrdiff_t channel, ptrdiff_t count) __attribute__((always_inline)) {
          const auto term = [&](ptrdiff_t row) {
            return load_first<I32>(work.operands[0] + 4 * (row * channels + channel), 4 * count);
          };
          const I32 offset = term(0);
          const Factors factors(term(1), term(2));
          const std::byte* input = strip_input(work, p.extent, 4) + 4 * channel;
          std::byte* output = work.output + channel;
          for (ptrdiff_t pixel = first; pixel <= last; pixel += 4) {
            const auto steps = [&](ptrdiff_t i) __attribute__((always_inline)) {
              const I32 sums = load_first<I32>(input + 4 * channels * least(pixel + i, last), 4 * count);
              return factors(wrapping_sum(sums, offset));
            };
            const U8 codes = pack.in_order(steps(0), steps(1), steps(2), steps(3));
            unroll<4>([&]<int I>() __attribute__((always_inline)) {
              store_first(output + channels * least(pixel + I, last), piece<lanes, I>(codes), count);
            });
          }
        });
  }
  return Status::ok;
}

Status depthwise_q31_u8(const Work& work) {
  const auto p = params_of<DepthwiseQ31Params>(work);
  const CodePacker pack(p.range);
  const I32 padding = splat<I32>(p.pad_code);
  const ptrdiff_t tap_bytes = 4 * round_up(p.channels, lanes);
  const ptrdiff_t end = work.channel_end;
  std::byte* output = work.output;
  for (ptrdiff_t y = work.row_begin; y < work.row_end; ++y) {
    for (ptrdiff_t x = 0; x < p.columns.output; ++x, output += p.channels) {
      // `Count` vectors share the loops over the taps. Each has `count` channels.
      const auto convolve = [&]<int Count>(ptrdiff_t channel,
                                           ptrdiff_t count) __attribute__((always_inline)) {
        const std::byte* terms = work.operands[0] + 4 * channel;
        I32 sums[Count];
        SPRAT_UNROLL
        for (ptrdiff_t v = 0; v < Count; ++v) sums[v] = load<I32>(terms + v * vector_bytes);
        const std::byte* tap = terms + 3 * tap_bytes;
        const auto add_tap = [&](auto codes_of) __attribute__((always_inline)) {
          SPRAT_UNROLL
          for (ptrdiff_t v = 0; v < Count; ++v)
            sums[v] = add_products(sums[v], codes_of(v), load<I32>(tap + v * vector_bytes));
        };
        for (ptrdiff_t i = 0; i < p.rows.size; ++i) {
          const ptrdiff_t row = y * p.rows.stride - p.rows.pad + i * p.rows.dilation;
          const size_t width = row >= 0 && row < p.rows.input ? p.columns.input : 0;
          ptrdiff_t column = x * p.columns.stride - p.columns.pad;
          for (ptrdiff_t j = 0; j < p.columns.size; ++j, column += p.columns.dilation, tap += tap_bytes) {
            if (static_cast<size_t>(column) < width) {
              const std::byte* input =
                  work.input + ((row - work.input_first_row) * p.columns.input + column) * p.channels +
                  channel;
              add_tap([&](ptrdiff_t v)
                          __attribute__((always_inline)) { return load_codes(input + v * lanes, count); });
            } else {
              add_tap([&](ptrdiff_t) __attribute__((always_inline)) { return padding; });
            }
          }
        }
        SPRAT_UNROLL
        for (ptrdiff_t v = 0; v < Count; ++v) {
          const std::byte* multipliers = terms + tap_bytes + v * vector_bytes;
          sums[v] = Factors(load<I32>(multipliers), load<I32>(multipliers + tap_bytes))(sums[v]);
        }
        const U8 codes = pack.in_order(sums[0], sums[1 % Count], sums[2 % Count], sums[3 % Count]);
        store_first(output + channel, piece<Count * lanes, 0>(codes), Count * count);
      };
      ptrdiff_t at = work.channel_begin;
      for (; at + vector_bytes <= end; at += vector_bytes) convolve.template operator()<4>(at, lanes);
      for_pieces<lanes>(at, end - at, [&](ptrdiff_t first, ptrdiff_t count) __attribute__((always_inline)) {
        convolve.template operator()<1>(first, count);
      });
    }
  }
  return Status::ok;
}

Status combine_q31_u8(const Work& work) {
  const auto p = params_of<CombineQ31Params>(work);
  const std::byte* input = strip_input(work, p.extent, 1);
  const CodePacker pack(p.range);
  const Factors factors[] = {Factors(p.operands[0].factor), Factors(p.operands[1].factor), Factors(p.result)};
  for_element_pairs<lanes, uint8_t>(
      work, p.extent, p.other,
      [&](ptrdiff_t at, ptrdiff_t count, const uint8_t* other,
          bool per_channel) __attribute__((always_inline)) {
        const I32 a = load_codes(input + at, count) - p.operands[0].zero_point;
        const I32 b = (per_channel ? load_codes(reinterpret_cast<const std::byte*>(other), count)
                                   : splat<I32>(int32_t{*other})) -
                      p.operands[1].zero_point;
        const auto aligned = [&](I32 x, int i) { return factors[i](x << 20) * p.operands[i].sign; };
        const I32 steps = factors[2](p.multiplies != 0 ? a * b : wrapping_sum(aligned(a, 0), aligned(b, 1)));
        store_first(work.output + at, piece<lanes, 0>(pack.in_order(steps, steps, steps, steps)), count);
      });
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
