// Activations, and arithmetic on two tensors.
#include <algorithm>
#include <cmath>

#include "kernels/fixed_point_params.h"
#include "ops/codes.h"
#include "plan/select/select.h"

namespace sprat {
namespace {

struct ActivationKernel {
  Unary kind;
  Activation activation;
  double operations;
};

constexpr ActivationKernel activations[] = {
    {Unary::clamp, Activation::clamp, 4},
    {Unary::sigmoid, Activation::sigmoid, 18},
    {Unary::silu, Activation::silu, 18},
    {Unary::tanh, Activation::tanh, 28},
    {Unary::hardswish, Activation::hardswish, 6},
    {Unary::hardsigmoid, Activation::hardsigmoid, 5},
    {Unary::gelu, Activation::gelu, 34},
    {Unary::gelu_tanh, Activation::gelu_tanh, 24},
    {Unary::leaky_relu, Activation::leaky_relu, 4},
    {Unary::abs, Activation::abs, 4},
    {Unary::neg, Activation::neg, 4},
    {Unary::square, Activation::square, 4},
    {Unary::exp, Activation::exp, 18},
};

Candidates select_unary(const Request& request) {
  const auto& attrs = request.node.attrs<UnaryAttrs>();
  const auto* found = std::ranges::find(activations, attrs.kind, &ActivationKernel::kind);
  if (request.node.dtype() != DType::float32 || found == std::end(activations)) return {};
  if (std::isnan(attrs.alpha.f32()) || std::isnan(attrs.beta.f32())) return {};
  StagePlan stage = elementwise_stage(request, request.node.input(0), found->operations);
  stage.set_kernel(KernelId::unary_f32,
                   UnaryParams{stage.out.extent(), found->activation, attrs.alpha.f32(), attrs.beta.f32()});
  return {stage};
}

// The operands of a binary node: one of the result's shape, which is streamed, and one that may broadcast.
struct Operands {
  Value streamed;
  Value other;
  bool reversed = false;
  Broadcast broadcast = {};
};

std::optional<Operands> arrange_operands(const Request& request) {
  const Shape& shape = request.node.shape();
  Operands operands = {request.node.input(0), request.node.input(1)};
  const bool first_is_whole = operands.streamed.shape() == shape;
  if (operands.other.shape() == shape && (operands.other == request.previous || !first_is_whole)) {
    std::swap(operands.streamed, operands.other);
    operands.reversed = true;
  } else if (!first_is_whole) {
    return std::nullopt;
  }

  // Neighbouring axes merge where the other operand either has both or lacks both.
  Broadcast& broadcast = operands.broadcast;
  std::ranges::fill(broadcast.sizes, 1);
  const Shape& other = operands.other.shape();
  broadcast.per_channel = shape.rank() == 0 || other.back() == shape.back() ? 1 : 0;
  int64_t stride = shape.rank() == 0 ? 1 : other.back();
  int digit = Broadcast::max_axes - 1;
  for (int axis = shape.rank() - 2; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    const bool present = other[axis] != 1;
    if (broadcast.sizes[digit] != 1 && present != (broadcast.strides[digit] != 0) && --digit < 0)
      return std::nullopt;
    if (broadcast.sizes[digit] == 1) broadcast.strides[digit] = present ? narrow(stride) : 0;
    broadcast.sizes[digit] *= narrow(shape[axis]);
    stride *= other[axis];
  }
  return operands;
}

StagePlan binary_stage(const Request& request, const Operands& operands, double operations) {
  StagePlan stage = elementwise_stage(request, operands.streamed, operations);
  stage.operands = {operands.other};
  if (operands.broadcast.strides[Broadcast::max_axes - 1] == 0 &&
      operands.broadcast.sizes[Broadcast::max_axes - 1] > 1) {
    stage.scratch.fixed = real(stage.out.channels * stage.out.element_bytes + 128);
  }
  return stage;
}

std::optional<Arithmetic> arithmetic_of(Binary kind, bool reversed) {
  switch (kind) {
    case Binary::add:
      return Arithmetic::add;
    case Binary::multiply:
      return Arithmetic::multiply;
    case Binary::subtract:
      return reversed ? Arithmetic::subtract_reversed : Arithmetic::subtract;
    case Binary::divide:
      return reversed ? Arithmetic::divide_reversed : Arithmetic::divide;
    case Binary::prelu:
      return reversed ? std::nullopt : std::optional(Arithmetic::prelu);
    default:
      return std::nullopt;
  }
}

Candidates select_binary(const Request& request) {
  if (request.node.dtype() != DType::float32) return {};
  const auto& attrs = request.node.attrs<BinaryAttrs>();
  const std::optional<Operands> operands = arrange_operands(request);
  if (!operands) return {};
  const std::optional<Arithmetic> kind = arithmetic_of(attrs.kind, operands->reversed);
  if (!kind) return {};
  StagePlan stage = binary_stage(request, *operands, 6);
  stage.set_kernel(KernelId::binary_f32, BinaryParams{stage.out.extent(), operands->broadcast, *kind,
                                                      output_range(attrs.bounds, request.node.type())});
  return {stage};
}

Candidates select_binary_q31(const Request& request, const Operands& operands) {
  const Value node = request.node;
  const auto& attrs = node.attrs<QuantizedBinaryAttrs>();
  for (const Q31& factor : {attrs.a, attrs.b, attrs.result}) {
    if (!is_usual_factor(factor.multiplier, factor.shift)) return {};
  }
  const auto narrowed = [](const Q31& factor) {
    return Q31Factor{narrow(factor.multiplier), narrow(factor.shift)};
  };
  StagePlan stage = binary_stage(request, operands, 200);
  CombineQ31Params params = {
      stage.out.extent(),
      operands.broadcast,
      {{node.input(0).quant().zero_point, narrowed(attrs.a), 1},
       {node.input(1).quant().zero_point, narrowed(attrs.b), attrs.kind == Binary::subtract ? -1 : 1}},
      attrs.kind == Binary::multiply ? 1 : 0,
      narrowed(attrs.result),
      output_range(attrs.bounds, node.type())};
  if (operands.reversed) std::swap(params.operands[0], params.operands[1]);
  stage.set_kernel(KernelId::combine_q31_u8, params);
  return {stage};
}

Candidates select_binary_codes(const Request& request) {
  const Value node = request.node;
  const auto& attrs = node.attrs<QuantizedBinaryAttrs>();
  if (node.dtype() != DType::uint8) return {};
  const std::optional<Operands> operands = arrange_operands(request);
  if (!operands) return {};
  if (attrs.rounding == Rounding::q31) return select_binary_q31(request, *operands);
  const Quant& a = node.input(0).quant();
  const Quant& b = node.input(1).quant();
  const OutputRange range = output_range(attrs.bounds, node.type());
  StagePlan stage = binary_stage(request, *operands, 34);
  if (attrs.kind == Binary::multiply) {
    const float scale = quantized_multiply_scale(a, b, node.quant());
    if (!(scale < 0x1p14F)) return {};  // A larger product could overflow the conversion to an integer.
    stage.set_kernel(
        KernelId::multiply_u8,
        MultiplyCodesParams{stage.out.extent(), operands->broadcast, operands->streamed.quant().zero_point,
                            operands->other.quant().zero_point, scale, range});
    return {stage};
  }
  if (!can_add_codes(a, b, node.quant())) return {};
  AddParams add = quantized_add_params(a, b, node.quant(), attrs.kind == Binary::subtract);
  if (operands->reversed) std::swap(add.a_multiplier, add.b_multiplier);
  stage.set_kernel(KernelId::add_u8, AddCodesParams{stage.out.extent(), operands->broadcast, add.a_multiplier,
                                                    add.b_multiplier, add.bias, add.shift, range});
  return {stage};
}

}  // namespace

Candidates select_arithmetic(const Request& request) {
  if (request.node.is(ops::unary_op)) return select_unary(request);
  if (request.node.is(ops::binary_op)) return select_binary(request);
  if (request.node.is(ops::quantized_binary_op)) return select_binary_codes(request);
  return {};
}

}  // namespace sprat
