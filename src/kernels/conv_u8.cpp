#include <type_traits>

#include "kernels/conv.h"
#include "kernels/tiles.h"

#ifdef __AVX2__
#include "kernels/x86/byte_math.h"
#endif

namespace sprat::kernels::SPRAT_SET {
namespace {

// Turns the panel's stored sums into floats.
void scale_to_reals(const Product& product) {
  const Clamp clamp(product.range);
  const std::byte* scales = product.panel + round_up(product.columns, lanes) * 4;
  const ptrdiff_t bytes = product.columns * 4;
  for (ptrdiff_t row = 0; row < product.rows; ++row) {
    std::byte* sums = product.output + row * product.output_stride;
    for (ptrdiff_t at = 0; at < bytes; at += vector_bytes) {
      store_first(sums + at, clamp(to_float(load_first<I32>(sums + at, bytes - at)) * load<F32>(scales + at)),
                  bytes - at);
    }
  }
}

template <class Math>
const std::byte* multiply_with(const Product& product) {
  const std::byte* next = Tiles<Math, true>::multiply(product);
  if (product.finish == Finish::reals) scale_to_reals(product);
  return next;
}

// `Depth` weights of an output make a step.
template <int Depth, class Math>
void convolve_codes(const Work& work) {
  using Staged = std::conditional_t<Depth == 4, uint8_t, int16_t>;
  const auto& p = params_of<ConvParams>(work);
  convolve<uint8_t, Staged>(work, ptrdiff_t{p.runs} * p.steps * Depth + 8, multiply_with<Math>);
}

// A template, so that only the sets that have such an inner loop compile it.
template <int Depth = 4>
void convolve_small_weights([[maybe_unused]] Work work) {
#if defined(SPRAT_NEON) || defined(SPRAT_ARMV7)
  convolve_codes<Depth, Widening<true>>(work);
#elif defined(__AVX2__)
  ConvParams p = params_of<ConvParams>(work);
  p.steps = p.byte_steps;
  if (p.bytes_in_place != 0) p.staged_columns = 0;
  work.params = &p;
  convolve_codes<Depth, ByteMath>(work);
#endif
}

}  // namespace

const std::byte* multiply_codes(const Product& product) { return multiply_with<CodeMath>(product); }

Status conv_u8(const Work& work) {
  Work rest = work;
  const std::byte* panels = work.operands[0];
  rest.operands = &panels;
  if constexpr (geometry.has_small_weight_math()) {
    panels += ConvParams::choice_bytes;
    if (work.operands[0][0] != std::byte{0}) {
      convolve_small_weights(rest);
      return Status::ok;
    }
  }
  convolve_codes<geometry.int8_depth(), CodeMath>(rest);
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
