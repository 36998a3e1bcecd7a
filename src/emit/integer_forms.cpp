#include "emit/integer_forms.h"

#include "passes/rewrite.h"

namespace sprat::emit {
namespace {

bool unary_has_integer_form(Format format, Unary kind, DType codes) {
  switch (kind) {
    case Unary::clamp:
    case Unary::sigmoid:
    case Unary::tanh:
    case Unary::silu:
    case Unary::hardswish:
    case Unary::hardsigmoid:
    case Unary::leaky_relu:
    case Unary::square:
    case Unary::neg:
      return true;
    case Unary::abs:
    case Unary::exp:
    case Unary::rsqrt:
      return format == Format::tflite;
    case Unary::gelu:
    case Unary::gelu_tanh:
      return format == Format::tflite && codes == DType::int8;
    default:
      return false;
  }
}

bool binary_has_integer_form(Format format, Value node, DType codes) {
  const Binary kind = node.attrs<BinaryAttrs>().kind;
  if (kind <= Binary::multiply) return true;
  if (kind == Binary::divide) return passes::scalar_of(node.input(1)).value_or(0) != 0;
  if (kind == Binary::prelu) return format == Format::tflite && codes == DType::int8;
  return format == Format::tflite && (kind == Binary::minimum || kind == Binary::maximum);
}

}  // namespace

bool has_integer_form(Format format, Value node, DType codes) {
  if (format == Format::onnx) return true;
  const bool is_tflite = format == Format::tflite;
  if (codes != DType::int8 && codes != DType::uint8 && (codes != DType::int16 || !is_tflite)) return false;
  if (codes == DType::uint8) codes = DType::int8;
  if (node.is(ops::unary_op)) return unary_has_integer_form(format, node.attrs<UnaryAttrs>().kind, codes);
  if (node.is(ops::binary_op)) return binary_has_integer_form(format, node, codes);
  if (node.is(ops::reduce_op)) {
    const Reduce kind = node.attrs<ReduceAttrs>().kind;
    return kind == Reduce::mean ||
           (is_tflite && (kind == Reduce::sum || kind == Reduce::min || kind == Reduce::max));
  }
  if (node.is(ops::softmax_op)) {
    const auto& attrs = node.attrs<SoftmaxAttrs>();
    return is_tflite && (attrs.log == 0 || codes == DType::int8);
  }
  if (node.is(ops::avg_pool_op) || node.is(ops::matmul_op)) return is_tflite;
  return passes::is_layer(node) || passes::only_moves_elements(node) || node.is(ops::max_pool_op) ||
         node.is(ops::concat_op) || node.is(ops::pad_op) || node.is(ops::resize_op);
}

std::optional<Quant> fixed_result(Value node, DType codes) {
  const bool is_tanh = passes::is_unary(node, Unary::tanh);
  if (!is_tanh && !passes::is_unary(node, Unary::sigmoid) && !node.is(ops::softmax_op)) return {};
  if (node.is(ops::softmax_op) && node.attrs<SoftmaxAttrs>().log != 0)
    return codes == DType::int16 ? std::nullopt : std::optional(Quant{0x1p-4F, code_range(codes).max});
  if (codes == DType::int16) return Quant{0x1p-15F, 0};
  const int32_t lowest = code_range(codes).min;
  return is_tanh ? Quant{0x1p-7F, lowest + 128} : Quant{0x1p-8F, lowest};
}

}  // namespace sprat::emit
