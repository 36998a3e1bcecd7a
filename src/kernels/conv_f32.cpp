#include "kernels/conv.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

struct Floats {
  using Sum = F32;
  using Word = float;
  static constexpr int weight_bytes = vector_bytes;
  SPRAT_INLINE static F32 load_weights(const std::byte* address) { return load<F32>(address); }
  SPRAT_INLINE static F32 accumulate(F32 sum, F32 input, F32 weights) {
    return multiply_add(input, weights, sum);
  }
};

}  // namespace

const std::byte* multiply_floats(const Product& product) { return Tiles<Floats>::multiply(product); }

Status conv_f32(const Work& work) {
  const auto& p = params_of<ConvParams>(work);
  convolve<float, float>(work, 4 * (ptrdiff_t{p.runs} * p.steps + 1), multiply_floats);
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
