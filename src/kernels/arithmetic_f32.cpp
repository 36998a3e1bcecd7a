// Activations and broadcasting arithmetic on floats.
#include "kernels/elementwise.h"
#include "kernels/simd/math.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

template <class Function>
Status combine(const Work& work, Function function) {
  const auto& p = params_of<BinaryParams>(work);
  const std::byte* input = strip_input(work, p.extent, 4);
  std::byte* output = work.output;
  const Clamp clamp(p.range);
  for_element_pairs<lanes, float>(work, p.extent, p.other,
                                  [=](ptrdiff_t at, ptrdiff_t count, const float* other, bool per_channel)
                                      __attribute__((always_inline)) {
                                        const F32 a = load_first<F32>(input + 4 * at, 4 * count);
                                        const F32 b = per_channel ? load_first<F32>(other, 4 * count)
                                                                  : splat<F32>(*other);
                                        store_first(output + 4 * at, clamp(function(a, b)), 4 * count);
                                      });
  return Status::ok;
}

SPRAT_INLINE F32 hardsigmoid(F32 x) {
  return at_most(splat<F32>(6.0F), at_least(F32{}, x + 3.0F)) * (1.0F / 6);
}

}  // namespace

Status unary_f32(const Work& work) {
  const auto& p = params_of<UnaryParams>(work);
  const F32 alpha = splat<F32>(p.alpha);
  const F32 beta = splat<F32>(p.beta);
  switch (p.kind) {
    case Activation::clamp:
      return map_floats(work, p.extent, [=](F32 x) { return at_most(beta, at_least(alpha, x)); });
    case Activation::sigmoid:
      return map_floats(work, p.extent, [](F32 x) { return gate(splat<F32>(1.0F), x); });
    case Activation::silu:
      return map_floats(work, p.extent, [](F32 x) { return gate(x, x); });
    case Activation::tanh:
      return map_floats(work, p.extent, [](F32 x) { return tanh(x); });
    case Activation::hardswish:
      return map_floats(work, p.extent, [](F32 x) { return x * hardsigmoid(x); });
    case Activation::hardsigmoid:
      return map_floats(work, p.extent, [](F32 x) { return hardsigmoid(x); });
    case Activation::gelu:
      return map_floats(work, p.extent, [](F32 x) { return gelu(x); });
    case Activation::gelu_tanh:
      // (1 + tanh(u)) / 2 is sigmoid(2u).
      return map_floats(work, p.extent,
                        [](F32 x) { return gate(x, x * (x * x * (1.59576912F * 0.044715F) + 1.59576912F)); });
    case Activation::leaky_relu:
      return map_floats(work, p.extent, [=](F32 x) { return x > 0 ? x : x * alpha; });
    case Activation::abs:
      return map_floats(work, p.extent, [](F32 x) { return abs(x); });
    case Activation::neg:
      return map_floats(work, p.extent, [](F32 x) { return -x; });
    case Activation::square:
      return map_floats(work, p.extent, [](F32 x) { return x * x; });
    case Activation::exp:
      // The square of the root reaches the whole range of floats.
      return map_floats(work, p.extent, [](F32 x) {
        const F32 root = exp(x * 0.5F);
        return root * root;
      });
  }
  return Status::ok;
}

Status binary_f32(const Work& work) {
  switch (params_of<BinaryParams>(work).kind) {
    case Arithmetic::add:
      return combine(work, [](F32 a, F32 b) { return a + b; });
    case Arithmetic::subtract:
      return combine(work, [](F32 a, F32 b) { return a - b; });
    case Arithmetic::subtract_reversed:
      return combine(work, [](F32 a, F32 b) { return b - a; });
    case Arithmetic::multiply:
      return combine(work, [](F32 a, F32 b) { return a * b; });
    case Arithmetic::divide:
      return combine(work, [](F32 a, F32 b) { return a / b; });
    case Arithmetic::divide_reversed:
      return combine(work, [](F32 a, F32 b) { return b / a; });
    case Arithmetic::prelu:
      return combine(work, [](F32 a, F32 b) { return a > 0 ? a : a * b; });
  }
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
