// Arithmetic on two tensors. A rule is the last part of the parameters, and computes one element.
#pragma once

#include <type_traits>

#include "kernels/cortex_m/rounding.h"
#include "kernels/cortex_m/walk.h"

namespace sprat::cortex_m {

struct AddCodes {
  using Element = int8_t;
  int32_t a_factor;
  int32_t b_factor;
  int32_t offset;
  int32_t shift;

  SPRAT_INLINE int32_t operator()(int32_t a, int32_t b) const {
    return (offset + a * a_factor + b * b_factor) >> shift;
  }
#if SPRAT_HELIUM
  SPRAT_INLINE int32x4_t operator()(int32x4_t a, int32x4_t b) const {
    return vshlq_r_s32(vmlaq_n_s32(vmlasq_n_s32(a, vdupq_n_s32(a_factor), offset), b, b_factor), -shift);
  }
#endif
};

struct MultiplyCodes {
  using Element = int8_t;
  int32_t a_zero;
  int32_t b_zero;
  float scale;

  SPRAT_INLINE int32_t operator()(int32_t a, int32_t b) const {
    return nearest(static_cast<float>((a - a_zero) * (b - b_zero)) * scale);
  }
#if SPRAT_HELIUM
  SPRAT_INLINE int32x4_t operator()(int32x4_t a, int32x4_t b) const {
    const int32x4_t product = vmulq_s32(vsubq_n_s32(a, a_zero), vsubq_n_s32(b, b_zero));
    return vcvtnq_s32_f32(vmulq_n_f32(vcvtq_f32_s32(product), scale));
  }
#endif
};

struct AddCodesQ31 {
  using Element = int8_t;
  int32_t a_zero;
  int32_t b_zero;
  int32_t a_sign;
  int32_t b_sign;
  FixedFactor a_factor;
  FixedFactor b_factor;
  FixedFactor factor;

  SPRAT_INLINE int32_t operator()(int32_t a, int32_t b) const {
    const int64_t left = scaled((a - a_zero) << 20, a_factor);
    const int64_t right = scaled((b - b_zero) << 20, b_factor);
    return scaled(static_cast<int32_t>(left * a_sign + right * b_sign), factor);
  }
#if SPRAT_HELIUM
  SPRAT_INLINE int32x4_t operator()(int32x4_t a, int32x4_t b) const {
    const int32x4_t left = scaled(vshlq_n_s32(vsubq_n_s32(a, a_zero), 20), a_factor);
    const int32x4_t right = scaled(vshlq_n_s32(vsubq_n_s32(b, b_zero), 20), b_factor);
    return scaled(vmlaq_n_s32(vmulq_n_s32(left, a_sign), right, b_sign), factor);
  }
#endif
};

struct MultiplyCodesQ31 {
  using Element = int8_t;
  int32_t a_zero;
  int32_t b_zero;
  FixedFactor factor;

  SPRAT_INLINE int32_t operator()(int32_t a, int32_t b) const {
    return scaled((a - a_zero) * (b - b_zero), factor);
  }
#if SPRAT_HELIUM
  SPRAT_INLINE int32x4_t operator()(int32x4_t a, int32x4_t b) const {
    return scaled(vmulq_s32(vsubq_n_s32(a, a_zero), vsubq_n_s32(b, b_zero)), factor);
  }
#endif
};

// If `reversed`, the streamed operand is the function's second.
template <float (*Function)(float, float)>
struct FloatRule {
  using Element = float;
  int32_t reversed;

  SPRAT_INLINE float operator()(float a, float b) const {
    return reversed != 0 ? Function(b, a) : Function(a, b);
  }
};

// `stride` is that of `b`: 1, or 0 where it is broadcast.
template <class Rule, class T>
SPRAT_INLINE void combine_run(const Rule& rule, const OutputLimits& limits, const T* a, const T* b,
                              int32_t stride, int32_t count, T* out) {
#if SPRAT_HELIUM
  if constexpr (requires(int32x4_t codes) { rule(codes, codes); }) {
    for (; count > 0; count -= 4, a += 4, b += 4 * stride, out += 4) {
      const mve_pred16_t lanes = vctp32q(static_cast<uint32_t>(count));
      const int32x4_t other = stride == 0 ? vdupq_n_s32(*b) : vldrbq_z_s32(b, lanes);
      store_codes(out, rule(vldrbq_z_s32(a, lanes), other), limits, lanes);
    }
    return;
  }
#endif
  for (int32_t i = 0; i < count; ++i, b += stride) {
    if constexpr (sizeof(T) == 1) {
      out[i] = code_of(rule(a[i], *b), limits);
    } else if constexpr (std::is_integral_v<T>) {
      out[i] = rule(a[i], *b);
    } else {
      out[i] = clamped(rule(a[i], *b), limits.min, limits.max);
    }
  }
}

template <class Rule>
Status combine(const Work& work) {
  using T = typename Rule::Element;
  const auto& p = *as<BinaryParams<Rule>>(work.params);
  const Rule rule = p.rule;
  const OutputLimits limits = p.limits;
  const Strip<T, T> strip(work, p.extent);
  for_each_run(p.other, strip.position, strip.count, [&](int32_t done, int32_t offset, int32_t length) {
    combine_run(rule, limits, strip.in + done, as<T>(work.operands[0]) + offset, p.other.strides[0], length,
                strip.out + done);
  });
  return Status::ok;
}

}  // namespace sprat::cortex_m
