#include "kernels/conv.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

// Weights stay bytes in memory. Without a dot product instruction they are widened as they are loaded, since
// AVX2's byte multiply saturates.
struct Codes {
  using Sum = I32;
  using Word = int32_t;
  static constexpr bool requantizes = true;
  static constexpr int weight_bytes = geometry.int8_depth() * lanes;
  template <class Weights = Vec<int8_t, weight_bytes>>
  SPRAT_INLINE static I32 load_weights(const std::byte* address) {
    if constexpr (sizeof(Weights) == sizeof(I32)) {
      return load<I32>(address);
    } else {
      return bits_as<I32>(widen<I16>(load<Weights>(address)));
    }
  }
  SPRAT_INLINE static I32 accumulate(I32 sum, I32 input, I32 weights) { return dot(sum, input, weights); }
};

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

}  // namespace

const std::byte* multiply_codes(const Product& product) {
  const std::byte* next = Tiles<Codes>::multiply(product);
  if (product.finish == Finish::reals) scale_to_reals(product);
  return next;
}

Status conv_u8(const Work& work) {
  const auto& p = params_of<ConvParams>(work);
  const ptrdiff_t output_bytes = ptrdiff_t{p.runs} * p.steps * (Codes::weight_bytes / lanes) + 8;
  if constexpr (geometry.dot_product) {
    convolve<uint8_t, uint8_t>(work, output_bytes, multiply_codes);
  } else {
    convolve<uint8_t, int16_t>(work, output_bytes, multiply_codes);
  }
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
