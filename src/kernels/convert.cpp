// Kernels that change how values are stored.
#include "kernels/elementwise.h"
#include "kernels/simd/rounding.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

template <class Scale>
Status quantize_with(const Work& work, Scale scale) {
  const auto& p = params_of<ConvertParams>(work);
  const std::byte* input = strip_input(work, p.extent, 4);
  std::byte* output = work.output;
  const CodePacker pack(p.range);
  const U8 flip = splat<U8>(static_cast<uint8_t>(p.flip));
  for_elements<vector_bytes>(
      work, p.extent, [=](ptrdiff_t at, ptrdiff_t count) __attribute__((always_inline)) {
        const auto part = [&](ptrdiff_t first) {
          if (first >= count) return I32{};
          return rounded_within(scale(load_first<F32>(input + 4 * (at + first), 4 * (count - first))), -512,
                                512);
        };
        constexpr ptrdiff_t step = lanes;
        store_first(output + at, pack.in_order(part(0), part(step), part(2 * step), part(3 * step)) ^ flip,
                    count);
      });
  return Status::ok;
}

Status xor_bytes(const Work& work, uint8_t mask) {
  const auto& extent = params_of<Extent>(work);
  const std::byte* input = strip_input(work, extent, 1);
  std::byte* output = work.output;
  for_elements<vector_bytes>(work, extent, [=](ptrdiff_t at, ptrdiff_t count) {
    store_first(output + at, load_first<U8>(input + at, count) ^ mask, count);
  });
  return Status::ok;
}

}  // namespace

Status quantize(const Work& work) {
  const auto& p = params_of<ConvertParams>(work);
  const F32 scale = splat<F32>(p.scale);
  if (p.divides == 2) return quantize_with(work, [=](F32 x) { return to_float(rounded_away(x / scale)); });
  if (p.divides != 0) return quantize_with(work, [=](F32 x) { return x / scale; });
#ifdef SPRAT_ARMV7
  if (p.scale < 0x1p-126F || p.scale > 0x1p124F)
    return quantize_with(work, [=](F32 x) { return multiply_subnormals(x, p.scale); });
#endif
  return quantize_with(work, [=](F32 x) { return x * scale; });
}

Status dequantize(const Work& work) {
  const auto p = params_of<ConvertParams>(work);
  const std::byte* input = strip_input(work, p.extent, 1);
  std::byte* output = work.output;
  for_elements<lanes>(work, p.extent, [=](ptrdiff_t at, ptrdiff_t count) {
    const I32 steps = (load_codes(input + at, count) ^ p.flip) - int32_t{p.range.zero_point};
    store_first(output + 4 * at, to_float(steps) * p.scale, 4 * count);
  });
  return Status::ok;
}

// These two take an Extent in bytes.
Status copy(const Work& work) { return xor_bytes(work, 0); }
Status flip_sign(const Work& work) { return xor_bytes(work, 0x80); }

Status lookup_f32(const Work& work) {
  const auto& extent = params_of<Extent>(work);
  const auto* input = reinterpret_cast<const uint8_t*>(strip_input(work, extent, 1));
  const auto* table = reinterpret_cast<const float*>(work.operands[0]);
  auto* output = reinterpret_cast<float*>(work.output);
  for_elements<8>(work, extent, [=](ptrdiff_t at, ptrdiff_t count) {
    SPRAT_UNROLL
    for (ptrdiff_t i = 0; i < 8; ++i) {
      if (i < count) output[at + i] = table[input[at + i]];
    }
  });
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
