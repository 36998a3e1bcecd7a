// 16-bit activations. The layers between are computed in floats.
#include "kernels/convert_16_params.h"
#include "kernels/elementwise.h"
#include "kernels/simd/math.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

using Halves = Vec<uint16_t, vector_bytes / 2>;

// `steps_of` gives the codes less their zero point.
template <class Steps>
Status encode(const Work& work, const Convert16Params& p, Steps steps_of) {
  const float scale = p.scale;
  if (!p.writes_codes)
    return map_floats(work, p.extent, [=](F32 x) { return to_float(steps_of(x)) * scale; });
  const std::byte* input = strip_input(work, p.extent, 4);
  std::byte* output = work.output;
  const int32_t zero_point = p.zero_point;
  for_elements<lanes>(work, p.extent, [=](ptrdiff_t at, ptrdiff_t count) __attribute__((always_inline)) {
    const I32 codes = steps_of(load_first<F32>(input + 4 * at, 4 * count)) + zero_point;
    const Halves stored = __builtin_convertvector(codes, Halves);
    count == lanes ? store(output + 2 * at, stored) : copy_short<Halves>(output + 2 * at, &stored, 2 * count);
  });
  return Status::ok;
}

}  // namespace

Status convert_16(const Work& work) {
  const auto p = params_of<Convert16Params>(work);
  if (p.reads_codes) {
    const std::byte* input = strip_input(work, p.extent, 2);
    std::byte* output = work.output;
    const int32_t flip = p.is_signed ? 0x8000 : 0;
    for_elements<lanes>(work, p.extent, [=](ptrdiff_t at, ptrdiff_t count) __attribute__((always_inline)) {
      Halves stored = {};
      if (count == lanes) {
        stored = load<Halves>(input + 2 * at);
      } else {
        copy_short<Halves>(&stored, input + 2 * at, 2 * count);
      }
      const I32 steps = (__builtin_convertvector(stored, I32) ^ flip) - (p.zero_point + flip);
      store_first(output + 4 * at, to_float(steps) * p.scale, 4 * count);
    });
    return Status::ok;
  }
  const auto low = static_cast<float>(p.min_code - p.zero_point);
  const auto high = static_cast<float>(p.max_code - p.zero_point);
  const float inverse = 1 / p.scale;
  if (p.steps != Convert16Params::Steps::divide_away) {
    const bool divides = p.steps == Convert16Params::Steps::divide;
    return encode(work, p,
                  [=](F32 x) { return rounded_within(divides ? x / p.scale : x * inverse, low, high); });
  }
  return encode(work, p, [=](F32 x) {
    // Adding a whole half would also carry the float below one half up.
    const F32 steps = min(max(x / p.scale, splat<F32>(low)), splat<F32>(high));
    return __builtin_convertvector(steps + with_sign_of(splat<F32>(0x1.fffffep-2F), steps), I32);
  });
}

}  // namespace sprat::kernels::SPRAT_SET
