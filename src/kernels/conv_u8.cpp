#include "kernels/conv.h"
#include "kernels/tiles.h"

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

}  // namespace

const std::byte* multiply_codes(const Product& product) {
  auto multiply = Tiles<CodeMath<false>, true>::multiply;
  if (product.pairs_fit) multiply = Tiles<CodeMath<true>, true>::multiply;
  const std::byte* next = multiply(product);
  if (product.finish == Finish::reals) scale_to_reals(product);
  return next;
}

Status conv_u8(const Work& work) {
  const auto& p = params_of<ConvParams>(work);
  const ptrdiff_t output_bytes = ptrdiff_t{p.runs} * p.steps * geometry.int8_depth() + 8;
  if constexpr (geometry.dot_product) {
    convolve<uint8_t, uint8_t>(work, output_bytes, multiply_codes);
  } else {
    convolve<uint8_t, int16_t>(work, output_bytes, multiply_codes);
  }
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
