#include "kernels/conv.h"
#include "kernels/tiles.h"

#ifdef __AVX2__
#include "kernels/byte_math.h"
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

template <class Staged, class Multiply>
void convolve_codes(const Work& work, ptrdiff_t step_weights, Multiply multiply) {
  const auto& p = params_of<ConvParams>(work);
  convolve<uint8_t, Staged>(work, ptrdiff_t{p.runs} * p.steps * step_weights + 8, multiply);
}

#ifdef __AVX2__
// Follows the packer's choice between the byte multiply and widening.
template <class Math = ByteMath>
void convolve_as_packed(Work work) {
  ConvParams p = params_of<ConvParams>(work);
  const bool as_bytes = work.operands[0][0] != std::byte{0};
  const std::byte* panels = work.operands[0] + ConvParams::choice_bytes;
  work.operands = &panels;
  if (!as_bytes) return convolve_codes<int16_t>(work, 2, multiply_codes);
  p.steps = p.byte_steps;
  if (p.bytes_in_place != 0) p.staged_columns = 0;
  work.params = &p;
  convolve_codes<uint8_t>(work, 4, multiply_with<Math>);
}
#endif

}  // namespace

const std::byte* multiply_codes(const Product& product) {
  if (product.pairs_fit) return multiply_with<CodeMath<true>>(product);
  return multiply_with<CodeMath<false>>(product);
}

Status conv_u8(const Work& work) {
#ifdef __AVX2__
  if constexpr (geometry.multiplies_bytes()) {
    if (params_of<ConvParams>(work).byte_steps != 0) {
      convolve_as_packed(work);
      return Status::ok;
    }
  }
#endif
  if constexpr (geometry.dot_product) {
    convolve_codes<uint8_t>(work, 4, multiply_codes);
  } else {
    convolve_codes<int16_t>(work, 2, multiply_codes);
  }
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
