#include "kernels/conv.h"
#include "kernels/tiles.h"

namespace sprat::kernels::SPRAT_SET {

const std::byte* multiply_floats(const Product& product) { return Tiles<FloatMath>::multiply(product); }

Status conv_f32(const Work& work) {
  const auto& p = params_of<ConvParams>(work);
  convolve<float, float>(work, 4 * (ptrdiff_t{p.runs} * p.steps + 1), multiply_floats);
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
