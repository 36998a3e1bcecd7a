// Broadcasting arithmetic on unsigned codes.
#include "kernels/elementwise.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

// function<High>(a, b) gives 16-bit results for half of the codes, without the zero point. Widening and
// narrowing both work on each 16 bytes by themselves, so the order comes out right.
template <class Params, class Function>
Status combine(const Work& work, const Params& p, Function function) {
  const std::byte* input = strip_input(work, p.extent, 1);
  std::byte* output = work.output;
  const CodePacker<> pack(p.range);
  const auto combine_all = [&]<bool Clamps>() {
    for_element_pairs<vector_bytes, uint8_t>(
        work, p.extent, p.other,
        [=](ptrdiff_t at, ptrdiff_t count, const uint8_t* other, bool per_channel)
            __attribute__((always_inline)) {
              const U8 a = load_first<U8>(input + at, count);
              const U8 b = per_channel ? load_first<U8>(other, count) : splat<U8>(*other);
              const I16 low = function.template operator()<false>(a, b);
              const I16 high = function.template operator()<true>(a, b);
              store_first(output + at, pack.join<false, Clamps>(low, high), count);
            });
  };
  pack.clamps ? combine_all.template operator()<true>() : combine_all.template operator()<false>();
  return Status::ok;
}

// Two 16-bit numbers in each lane.
[[maybe_unused]] SPRAT_INLINE I32 splat_pair(int32_t low, int32_t high) {
  return splat<I32>(
      static_cast<int32_t>(static_cast<uint32_t>(high) << 16 | (static_cast<uint32_t>(low) & 0xffff)));
}

}  // namespace

Status add_u8(const Work& work) {
  const auto& p = params_of<AddCodesParams>(work);
  const I32 offset = splat<I32>(p.offset);
  const I32 shift = splat<I32>(p.shift);
  if constexpr (!has_pair_products) {
    const I32 input_factor = splat<I32>(p.input_factor);
    const I32 other_factor = splat<I32>(p.other_factor);
    return combine(work, p, [=]<bool High>(U8 a_codes, U8 b_codes) {
      const U8 a = interleave<8, High>(a_codes, U8{});
      const U8 b = interleave<8, High>(b_codes, U8{});
      const auto add = [&](U8 x, U8 y) {
        return bits_as<I32>(bits_as<U32>(offset) + bits_as<U32>(bits_as<I32>(x) * input_factor) +
                            bits_as<U32>(bits_as<I32>(y) * other_factor)) >>
               shift;
      };
      return narrow_signed(add(interleave<16, false>(a, U8{}), interleave<16, false>(b, U8{})),
                           add(interleave<16, true>(a, U8{}), interleave<16, true>(b, U8{})));
    });
  } else {
    // The factors have up to 22 bits. Split at bit 7, both parts fit a 16-bit multiply, as does a code times
    // 128.
    const I32 low_factors = splat_pair(p.input_factor & 127, p.other_factor & 127);
    const I32 high_factors = splat_pair(p.input_factor >> 7, p.other_factor >> 7);
    const auto add = [=](U8 pairs) {
      const I32 codes = bits_as<I32>(pairs);
      return dot_pairs(dot_pairs(offset, codes, low_factors), codes << 7, high_factors) >> shift;
    };
    return combine(work, p, [=]<bool High>(U8 a_codes, U8 b_codes) {
      const U8 a = interleave<8, High>(a_codes, U8{});
      const U8 b = interleave<8, High>(b_codes, U8{});
      return narrow_signed(add(interleave<16, false>(a, b)), add(interleave<16, true>(a, b)));
    });
  }
}

Status multiply_u8(const Work& work) {
  const auto& p = params_of<MultiplyCodesParams>(work);
  const U8 input_zero = splat<U8>(static_cast<uint8_t>(p.input_zero_point));
  const U8 other_zero = splat<U8>(static_cast<uint8_t>(p.other_zero_point));
  const F32 scale = splat<F32>(p.scale);
  return combine(work, p, [=]<bool High>(U8 a_codes, U8 b_codes) {
    const I16 a = subtract_wide<High>(a_codes, input_zero);
    const I16 b = subtract_wide<High>(b_codes, other_zero);
    return narrow_signed(rescale(multiply_wide<false>(a, b), scale),
                         rescale(multiply_wide<true>(a, b), scale));
  });
}

}  // namespace sprat::kernels::SPRAT_SET
