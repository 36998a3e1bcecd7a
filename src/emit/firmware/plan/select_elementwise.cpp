// Conversions, activations, arithmetic, and what works along the last axis.
#include <algorithm>
#include <cmath>

#include "emit/firmware/plan/task.h"
#include "kernels/cortex_m/functions_f32.h"
#include "kernels/cortex_m/integers.h"
#include "kernels/cortex_m/lines_f32.h"
#include "ops/codes.h"
#include "ops/elements.h"
#include "ops/matmul.h"
#include "ops/normalize.h"
#include "ops/quantize.h"
#include "ops/routines.h"
#include "passes/rewrite.h"

namespace sprat::firmware {
namespace {

using namespace cortex_m;

#define SPRAT_UNARY(kind) {Unary::kind, SPRAT_FIRMWARE_KERNEL("functions_f32.h", unary_f32<math::kind>)}
constexpr std::pair<Unary, Kernel> unary_kernels[] = {
    SPRAT_UNARY(clamp),      SPRAT_UNARY(abs),       SPRAT_UNARY(neg),         SPRAT_UNARY(square),
    SPRAT_UNARY(ceil),       SPRAT_UNARY(floor),     SPRAT_UNARY(round),       SPRAT_UNARY(sigmoid),
    SPRAT_UNARY(tanh),       SPRAT_UNARY(silu),      SPRAT_UNARY(hardsigmoid), SPRAT_UNARY(hardswish),
    SPRAT_UNARY(gelu),       SPRAT_UNARY(gelu_tanh), SPRAT_UNARY(leaky_relu),  SPRAT_UNARY(elu),
    SPRAT_UNARY(reciprocal), SPRAT_UNARY(sqrt),      SPRAT_UNARY(rsqrt),       SPRAT_UNARY(exp),
    SPRAT_UNARY(log),        SPRAT_UNARY(log10),     SPRAT_UNARY(log1p),       SPRAT_UNARY(sin),
    SPRAT_UNARY(cos),
};

#define SPRAT_BINARY(kind) {Binary::kind, SPRAT_FIRMWARE_KERNEL("functions_f32.h", binary_f32<math::kind>)}
constexpr std::pair<Binary, Kernel> binary_kernels[] = {
    SPRAT_BINARY(add),     SPRAT_BINARY(subtract), SPRAT_BINARY(multiply), SPRAT_BINARY(divide),
    SPRAT_BINARY(minimum), SPRAT_BINARY(maximum),  SPRAT_BINARY(pow),      SPRAT_BINARY(prelu),
};

template <class Kind, size_t Size>
const Kernel* find_in(const std::pair<Kind, Kernel> (&table)[Size], Kind kind) {
  for (const auto& entry : table) {
    if (entry.first == kind) return &entry.second;
  }
  return nullptr;
}

Task map_task(Value node, const Kernel& kernel, MapParams params = {}) {
  Task task = elementwise_task(node, node.input(0));
  params.extent = task.out.extent();
  task.set_kernel(kernel, params);
  return task;
}

bool has_byte_codes(Value value) {
  return is_8_bit(value.dtype()) && std::abs(value.quant().zero_point) <= 256;
}

Task quantize_task(Value node) {
  const auto& attrs = node.attrs<QuantizeAttrs>();
  const auto [scale, zero_point] = node.quant();
  const OutputLimits limits = {zero_point, narrow(attrs.min - zero_point), narrow(attrs.max - zero_point)};
  if (node.dtype() == DType::int16) {
    const bool divides = attrs.scaling != Scaling::reciprocal;
    return map_task(node,
                    attrs.scaling == Scaling::divide_away
                        ? SPRAT_FIRMWARE_KERNEL("convert.h", quantize_wide<true>)
                        : SPRAT_FIRMWARE_KERNEL("convert.h", quantize_wide<false>),
                    {.alpha = divides ? 1 : 1 / scale, .beta = divides ? scale : 1, .limits = limits});
  }
  if (attrs.scaling == Scaling::divide_away)
    return map_task(node, SPRAT_FIRMWARE_KERNEL("convert.h", quantize_away),
                    {.alpha = scale, .limits = limits});
  if (attrs.scaling == Scaling::divide)
    return map_task(node, SPRAT_FIRMWARE_KERNEL("convert.h", quantize<true>),
                    {.alpha = scale, .limits = limits});
  return map_task(node, SPRAT_FIRMWARE_KERNEL("convert.h", quantize<false>),
                  {.alpha = 1 / scale, .limits = limits});
}

MaybeTask select_integer_cast(Value node) {
  const auto from = storage_with(node.input(0).dtype());
  const auto to = storage_with(node.dtype());
  if (!from || !to || from == Storage::float32) return std::nullopt;
  Task task = elementwise_task(node, node.input(0));
  task.set_kernel(SPRAT_FIRMWARE_KERNEL("integers.h", cast_integers),
                  CastParams{task.out.extent(), *from, *to});
  return task;
}

MaybeTask select_conversion(Value node) {
  const Value x = node.input(0);
  if (node.is(ops::dequantize_op) && x.dtype() == DType::int16) {
    return map_task(node, SPRAT_FIRMWARE_KERNEL("convert.h", dequantize<int16_t>),
                    {.alpha = x.quant().scale, .limits = {x.quant().zero_point}});
  }
  if (node.is(ops::quantize_op) && node.dtype() == DType::int16) return quantize_task(node);
  if (node.is(ops::quantize_op) && has_byte_codes(node)) return quantize_task(node);
  if (node.is(ops::cast_op) && x.dtype() == DType::int16 && node.dtype() == DType::float32)
    return map_task(node, SPRAT_FIRMWARE_KERNEL("convert.h", to_float<int16_t>));
  if (node.is(ops::cast_op) && (!is_8_bit(x.dtype()) || node.dtype() != DType::float32))
    return select_integer_cast(node);
  if (!has_byte_codes(x)) return std::nullopt;
  if (node.is(ops::flip_sign_op)) return map_task(node, SPRAT_FIRMWARE_KERNEL("convert.h", flip_sign));
  if (node.is(ops::table_op)) {
    Task task = map_task(node, is_8_bit(node.dtype()) ? SPRAT_FIRMWARE_KERNEL("convert.h", lookup<uint8_t>)
                                                      : SPRAT_FIRMWARE_KERNEL("convert.h", lookup<float>));
    task.operands = {node.input(1)};
    return task;
  }
  const bool casts = node.is(ops::cast_op) && node.dtype() == DType::float32;
  if (!casts && !node.is(ops::dequantize_op)) return std::nullopt;
  const Quant quant = casts ? Quant{1, 0} : x.quant();
  return map_task(node,
                  x.dtype() == DType::int8 ? SPRAT_FIRMWARE_KERNEL("convert.h", dequantize<int8_t>)
                                           : SPRAT_FIRMWARE_KERNEL("convert.h", dequantize<uint8_t>),
                  {.alpha = quant.scale, .limits = {quant.zero_point}});
}

MaybeTask select_unary(Value node) {
  const auto& attrs = node.attrs<UnaryAttrs>();
  const Kernel* kernel = find_in(unary_kernels, attrs.kind);
  if (kernel == nullptr) return std::nullopt;
  return map_task(node, *kernel, {.alpha = attrs.alpha.f32(), .beta = attrs.beta.f32()});
}

// The operands of a binary node: one of the result's shape, which is streamed, and one that may broadcast.
struct Pair {
  Pair(Value binary, Value previous)
      : node(binary),
        reversed(node.input(1).shape() == node.shape() &&
                 (node.input(0).shape() != node.shape() || storage_of(node.input(1)) == previous)),
        streamed(node.input(reversed ? 1 : 0)),
        other(node.input(reversed ? 0 : 1)) {}

  template <class Rule>
  Task task(const Kernel& kernel, const Bounds& bounds, const Rule& rule) const {
    Task task = elementwise_task(node, streamed);
    task.operands = {other};
    task.set_kernel(kernel, cortex_m::BinaryParams<Rule>{
                                task.out.extent(), walk_of(node.shape(), broadcast_strides(other.shape())),
                                limits_of(bounds, node.type()), rule});
    return task;
  }

  Value node;
  bool reversed;
  Value streamed;
  Value other;
};

MaybeTask select_binary(const Pair& pair) {
  const auto& attrs = pair.node.attrs<BinaryAttrs>();
  const Kernel* kernel = find_in(binary_kernels, attrs.kind);
  if (kernel == nullptr) return std::nullopt;
  return pair.task(*kernel, attrs.bounds, FloatRule<math::add>{pair.reversed ? 1 : 0});
}

MaybeTask select_binary_integers(const Pair& pair) {
  constexpr Binary functions[] = {Binary::add,     Binary::subtract, Binary::multiply,  Binary::divide,
                                  Binary::minimum, Binary::maximum,  Binary::shift_left};
  const auto& [kind, bounds] = pair.node.attrs<BinaryAttrs>();
  const auto* found = std::ranges::find(functions, kind);
  if (found == std::end(functions) || !bounds.unbounded()) return std::nullopt;
  // The kernel cannot fail.
  const Value divisor = pair.node.input(1);
  if (kind == Binary::divide &&
      (!divisor.is_constant() || std::ranges::min(passes::elements_of(divisor)) <= 0))
    return std::nullopt;
  return pair.task(
      pair.node.dtype() == DType::int16 ? SPRAT_FIRMWARE_KERNEL("integers.h", combine<IntegerRule<int16_t>>)
                                        : SPRAT_FIRMWARE_KERNEL("integers.h", combine<IntegerRule<int32_t>>),
      bounds, IntegerRule<int32_t>{static_cast<IntegerFunction>(found - functions), pair.reversed ? 1 : 0});
}

FixedFactor fixed(const Q31& factor) {
  if (factor.shift < -31) return {};
  const int32_t shift = narrow(std::min<int64_t>(factor.shift, 31));
  return {narrow(factor.multiplier), std::max(shift, 0), std::max(-shift, 0)};
}

MaybeTask select_binary_q31(const Pair& pair, const QuantizedBinaryAttrs& attrs) {
  for (const Q31& factor : {attrs.a, attrs.b, attrs.result}) {
    if (narrow(factor.multiplier) == INT32_MIN) return std::nullopt;
  }
  const int32_t a_zero = pair.streamed.quant().zero_point;
  const int32_t b_zero = pair.other.quant().zero_point;
  if (attrs.kind == Binary::multiply) {
    return pair.task(SPRAT_FIRMWARE_KERNEL("arithmetic.h", combine<MultiplyCodesQ31>), attrs.bounds,
                     MultiplyCodesQ31{a_zero, b_zero, fixed(attrs.result)});
  }
  const int32_t sign = attrs.kind == Binary::subtract ? -1 : 1;
  AddCodesQ31 rule = {a_zero, b_zero, 1, sign, fixed(attrs.a), fixed(attrs.b), fixed(attrs.result)};
  if (pair.reversed) {
    std::swap(rule.a_sign, rule.b_sign);
    std::swap(rule.a_factor, rule.b_factor);
  }
  return pair.task(SPRAT_FIRMWARE_KERNEL("arithmetic.h", combine<AddCodesQ31>), attrs.bounds, rule);
}

MaybeTask select_binary_codes(const Pair& pair) {
  const Value node = pair.node;
  if (!holds_int8_codes(node) || !std::ranges::all_of(node->inputs, holds_int8_codes)) return std::nullopt;
  const auto& attrs = node.attrs<QuantizedBinaryAttrs>();
  if (attrs.rounding == Rounding::q31) return select_binary_q31(pair, attrs);
  const Quant& a = node.input(0).quant();
  const Quant& b = node.input(1).quant();
  if (attrs.kind == Binary::multiply) {
    const float scale = quantized_multiply_scale(a, b, node.quant());
    if (!std::isfinite(scale)) return std::nullopt;
    return pair.task(SPRAT_FIRMWARE_KERNEL("arithmetic.h", combine<MultiplyCodes>), attrs.bounds,
                     MultiplyCodes{pair.streamed.quant().zero_point, pair.other.quant().zero_point, scale});
  }
  if (!can_add_codes(a, b, node.quant())) return std::nullopt;
  AddParams add = quantized_add_params(a, b, node.quant(), attrs.kind == Binary::subtract);
  if (pair.reversed) std::swap(add.a_multiplier, add.b_multiplier);
  return pair.task(SPRAT_FIRMWARE_KERNEL("arithmetic.h", combine<AddCodes>), attrs.bounds,
                   AddCodes{add.a_multiplier, add.b_multiplier, add.bias, add.shift});
}

Task softmax_task(Value node) {
  const auto& attrs = node.attrs<SoftmaxAttrs>();
  Task task = elementwise_task(node, node.input(0));
  task.set_kernel(
      attrs.log != 0 ? SPRAT_FIRMWARE_KERNEL("lines_f32.h", softmax_f32<true>)
                     : SPRAT_FIRMWARE_KERNEL("lines_f32.h", softmax_f32<false>),
      LineParams{.extent = task.out.extent(), .zero_masked_rows = narrow(attrs.zero_masked_rows)});
  return task;
}

Task layer_norm_task(Value node) {
  const auto& attrs = node.attrs<NormAttrs>();
  Task task = elementwise_task(node, node.input(0));
  task.operands = {node.input(1), node.input(2)};
  task.set_kernel(
      SPRAT_FIRMWARE_KERNEL("lines_f32.h", layer_norm_f32),
      LineParams{.extent = task.out.extent(), .epsilon = attrs.epsilon.f32(), .rms = narrow(attrs.rms)});
  return task;
}

Task matmul_task(Value node) {
  const auto batch_of = [](Value x) { return Shape(std::span(x.shape().begin(), x.shape().end() - 2)); };
  const auto matrices = [&](Value x) { return walk_of(batch_of(node), broadcast_strides(batch_of(x))); };
  const Image out = {batch_of(node).elements(), node.shape()[node.rank() - 2], 1, node.shape().back(), 4};
  Task task = {.node = node, .out = out, .operands = node->inputs};
  task.set_kernel(SPRAT_FIRMWARE_KERNEL("lines_f32.h", matmul_f32),
                  cortex_m::MatmulParams{matrices(node.input(0)), matrices(node.input(1)), narrow(out.rows),
                                         narrow(out.channels), narrow(node.input(0).shape().back()),
                                         narrow(node.attrs<MatmulAttrs>().transposed_b)});
  return task;
}

}  // namespace

MaybeTask select_elementwise(Value node, Value previous) {
  if (node.is(ops::quantized_binary_op)) return select_binary_codes({node, previous});
  if (node.is(ops::binary_op) && (node.dtype() == DType::int16 || node.dtype() == DType::int32))
    return select_binary_integers({node, previous});
  if (node.dtype() == DType::float32) {
    if (node.is(ops::unary_op)) return select_unary(node);
    if (node.is(ops::binary_op)) return select_binary({node, previous});
    if (node.is(ops::softmax_op)) return softmax_task(node);
    if (node.is(ops::layer_norm_op)) return layer_norm_task(node);
    if (node.is(ops::matmul_op)) return matmul_task(node);
  }
  return select_conversion(node);
}

}  // namespace sprat::firmware
