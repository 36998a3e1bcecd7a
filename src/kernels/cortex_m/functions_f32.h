// Float functions. Each is a kernel of its own, so a firmware links only the parts of libm that it calls.
#pragma once

#include "kernels/cortex_m/arithmetic.h"
#include "kernels/cortex_m/convert.h"

namespace sprat::cortex_m {

// Named as the kinds of Unary and Binary in ops/.
namespace math {

inline float clamp(float x, const MapParams& p) { return clamped(x, p.alpha, p.beta); }
inline float abs(float x, const MapParams&) { return __builtin_fabsf(x); }
inline float neg(float x, const MapParams&) { return -x; }
inline float square(float x, const MapParams&) { return x * x; }
inline float ceil(float x, const MapParams&) { return __builtin_ceilf(x); }
inline float floor(float x, const MapParams&) { return __builtin_floorf(x); }
inline float round(float x, const MapParams&) { return __builtin_rintf(x); }
inline float sigmoid(float x, const MapParams&) { return 1 / (1 + __builtin_expf(-x)); }
inline float tanh(float x, const MapParams&) { return __builtin_tanhf(x); }
inline float silu(float x, const MapParams& p) { return x * sigmoid(x, p); }
inline float hardsigmoid(float x, const MapParams&) { return clamped(x + 3, 0.0F, 6.0F) / 6; }
inline float hardswish(float x, const MapParams& p) { return x * hardsigmoid(x, p); }
inline float gelu(float x, const MapParams&) { return x / 2 * (1 + __builtin_erff(x * 0.70710678F)); }
inline float gelu_tanh(float x, const MapParams& p) {
  return x * sigmoid(1.59576912F * (x + 0.044715F * x * x * x), p);
}
inline float leaky_relu(float x, const MapParams& p) { return x > 0 ? x : p.alpha * x; }
inline float elu(float x, const MapParams& p) { return x > 0 ? x : p.alpha * __builtin_expm1f(p.beta * x); }
inline float reciprocal(float x, const MapParams&) { return 1 / x; }
inline float sqrt(float x, const MapParams&) { return __builtin_sqrtf(x); }
inline float rsqrt(float x, const MapParams&) { return 1 / __builtin_sqrtf(x); }
inline float exp(float x, const MapParams&) { return __builtin_expf(x); }
inline float log(float x, const MapParams&) { return __builtin_logf(x); }
inline float log10(float x, const MapParams&) { return __builtin_log10f(x); }
inline float log1p(float x, const MapParams&) { return __builtin_log1pf(x); }
inline float sin(float x, const MapParams&) { return __builtin_sinf(x); }
inline float cos(float x, const MapParams&) { return __builtin_cosf(x); }

inline float add(float a, float b) { return a + b; }
inline float subtract(float a, float b) { return a - b; }
inline float multiply(float a, float b) { return a * b; }
inline float divide(float a, float b) { return a / b; }
inline float minimum(float a, float b) { return a < b || __builtin_isnan(a) ? a : b; }
inline float maximum(float a, float b) { return a > b || __builtin_isnan(a) ? a : b; }
inline float pow(float a, float b) { return __builtin_powf(a, b); }
inline float prelu(float a, float b) { return a > 0 ? a : a * b; }

}  // namespace math

template <float (*Function)(float, const MapParams&)>
Status unary_f32(const Work& work) {
  return map_strip<float, float>(work, [](float x, const MapParams& p) { return Function(x, p); });
}

template <float (*Function)(float, float)>
Status binary_f32(const Work& work) {
  return combine<FloatRule<Function>>(work);
}

}  // namespace sprat::cortex_m
