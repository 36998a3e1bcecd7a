// Roots, logarithms, waves and rounding; and selections, comparisons and arithmetic with any broadcasting.
#include "kernels/elementwise.h"
#include "kernels/pointwise_params.h"
#include "kernels/simd/logarithm.h"
#include "kernels/simd/power.h"
#include "kernels/simd/trigonometry.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

// The compiler makes one instruction of this.
SPRAT_INLINE F32 sqrt(F32 x) {
  float values[lanes];
  store(values, x);
  for (float& value : values) value = __builtin_sqrtf(value);
  return load<F32>(values);
}

// Half to even. From 2^23 on, every float is whole.
SPRAT_INLINE F32 round(F32 x) { return abs(x) < 0x1p23F ? with_sign_of((abs(x) + 0x1p23F) - 0x1p23F, x) : x; }

SPRAT_INLINE F32 floor(F32 x) {
  const F32 nearest = round(x);
  return nearest > x ? nearest - 1.0F : nearest;
}

// Taylor's series near zero, and beyond it Abramowitz and Stegun's formula 7.1.26.
SPRAT_INLINE F32 erf(F32 x) {
  constexpr float series[] = {-1.0F / 1320, 1.0F / 216, -1.0F / 42, 1.0F / 10, -1.0F / 3, 1};
  constexpr float tail[] = {1.061405429F, -1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F};
  const F32 t = 1.0F / (abs(x) * 0.3275911F + 1.0F);
  const F32 far = 1.0F - polynomial(t, tail) * t * exp(-x * x);
  return abs(x) < 0.5F ? x * 1.12837917F * polynomial(x * x, series) : with_sign_of(abs(far), x);
}

// For x <= 0.
SPRAT_INLINE F32 expm1(F32 x) {
  const F32 t = tanh(x * 0.5F);
  return (t + t) / (1.0F - t);
}

// One operand along one run of the innermost axis.
struct Run {
  const std::byte* data;
  bool advances;

  SPRAT_INLINE F32 floats(ptrdiff_t at, ptrdiff_t count) const {
    return advances ? load_first<F32>(data + 4 * at, 4 * count) : splat<F32>(load<float>(data));
  }
  SPRAT_INLINE I32 flags(ptrdiff_t at, ptrdiff_t count) const {
    return advances ? load_codes(data + at, count) : splat<I32>(int32_t{load<uint8_t>(data)});
  }
};

// `a` is NaN where it is not at most infinity, and `min` and `max` take a NaN in `b`.
SPRAT_INLINE F32 compute(Combination kind, F32 a, F32 b) {
  switch (kind) {
    case Combination::add:
      return a + b;
    case Combination::subtract:
      return a - b;
    case Combination::multiply:
      return a * b;
    case Combination::divide:
      return a / b;
    case Combination::pow:
      return pow(a, b);
    case Combination::minimum:
      return a <= infinity ? min(a, b) : a;
    default:
      return a <= infinity ? max(a, b) : a;
  }
}

SPRAT_INLINE I32 compare(Combination kind, F32 a, F32 b) {
  if (kind == Combination::equal) return a == b;
  if (kind == Combination::not_equal) return a != b;
  return kind == Combination::less ? a < b : a <= b;
}

void combine_run(const CombineParams& p, const Run (&runs)[3], ptrdiff_t length, std::byte* output) {
  const Combination kind = p.kind;
  const Clamp clamp(p.range);
  const Run left = runs[0];
  const Run right = runs[1];
  const Run condition = runs[2];
  for_pieces<lanes>(0, length, [=](ptrdiff_t at, ptrdiff_t count) __attribute__((always_inline)) {
    const F32 a = left.floats(at, count);
    const F32 b = right.floats(at, count);
    if (kind < Combination::where) return store_first(output + 4 * at, clamp(compute(kind, a, b)), 4 * count);
    if (kind == Combination::where)
      return store_first(output + 4 * at, condition.flags(at, count) != 0 ? a : b, 4 * count);
    const I32 holds = compare(kind, a, b) & 1;
    const I16 halves = narrow_signed(holds, holds);
    store_first(output + at, order_narrowed(narrow_unsigned(halves, halves)), count);
  });
}

}  // namespace

Status function_f32(const Work& work) {
  const auto& p = params_of<FunctionParams>(work);
  switch (p.kind) {
    case Function::reciprocal:
      return map_floats(work, p.extent, [](F32 x) { return 1.0F / x; });
    case Function::sqrt:
      return map_floats(work, p.extent, [](F32 x) { return sqrt(x); });
    case Function::rsqrt:
      return map_floats(work, p.extent, [](F32 x) { return 1.0F / sqrt(x); });
    case Function::log:
      return map_floats(work, p.extent, [](F32 x) { return log(x); });
    case Function::log1p:
      return map_floats(work, p.extent, [](F32 x) { return log1p(x); });
    case Function::erf:
      return map_floats(work, p.extent, [](F32 x) { return erf(x); });
    case Function::elu:
      return map_floats(work, p.extent, [alpha = p.alpha, beta = p.beta](F32 x) {
        return x > 0 ? x : alpha * expm1(beta * x);
      });
    case Function::floor:
      return map_floats(work, p.extent, [](F32 x) { return floor(x); });
    case Function::ceil:
      return map_floats(work, p.extent, [](F32 x) { return -floor(-x); });
    case Function::round:
      return map_floats(work, p.extent, [](F32 x) { return round(x); });
    case Function::sin:
      return map_floats(work, p.extent, [](F32 x) { return sin(x); });
    case Function::cos:
      return map_floats(work, p.extent, [](F32 x) { return cos(x); });
  }
  return Status::ok;
}

Status combine_f32(const Work& work) {
  const auto& p = params_of<CombineParams>(work);
  const ptrdiff_t result_bytes = p.kind > Combination::where ? 1 : 4;
  const ptrdiff_t row = p.row.bytes / result_bytes;
  const ptrdiff_t begin = (work.image * p.row.rows + work.row_begin) * row;
  const ptrdiff_t count = (work.row_end - work.row_begin) * row;
  const int operands = p.kind == Combination::where ? 3 : 2;
  for (ptrdiff_t done = 0; done < count;) {
    Run runs[CombineParams::max_operands] = {};
    for (int i = 0; i < operands; ++i) runs[i] = {work.operands[i], p.strides[0][i] != 0};
    auto number = static_cast<int32_t>(begin + done);
    const ptrdiff_t length = least(count - done, p.sizes[0] - number % p.sizes[0]);
    for (int axis = 0; number != 0; number /= p.sizes[axis++]) {
      const ptrdiff_t index = number % p.sizes[axis];
      for (int i = 0; i < operands; ++i) runs[i].data += index * p.strides[axis][i] * (i < 2 ? 4 : 1);
    }
    combine_run(p, runs, length, work.output + done * result_bytes);
    done += length;
  }
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
