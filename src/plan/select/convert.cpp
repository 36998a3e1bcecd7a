// Quantize, dequantize, tables and copies.
#include "ops/codes.h"
#include "ops/quantize.h"
#include "plan/select/select.h"

namespace sprat {
namespace {

ConvertParams convert_params(const StagePlan& stage, const TensorType& codes) {
  return {.extent = stage.out.extent(),
          .scale = codes.quant.scale,
          .flip = codes.dtype == DType::int8 ? 0x80 : 0,
          .range = output_range({}, codes)};
}

StagePlan quantize_stage(const Request& request) {
  const auto& attrs = request.node.attrs<QuantizeAttrs>();
  StagePlan stage = elementwise_stage(request, request.node.input(0), 24);
  ConvertParams params = convert_params(stage, request.node.type());
  params.divides = attrs.scaling == Scaling::divide_away ? 2 : attrs.scaling == Scaling::divide ? 1 : 0;
  if (params.divides == 0) params.scale = 1 / params.scale;
  params.range.min_code = static_cast<uint8_t>(attrs.min + params.flip);
  params.range.max_code = static_cast<uint8_t>(attrs.max + params.flip);
  stage.set_kernel(KernelId::quantize, params);
  return stage;
}

}  // namespace

Candidates select_convert(const Request& request) {
  const Value node = request.node;
  if (node.is(ops::quantize_op) && is_8_bit(node.dtype())) return {quantize_stage(request)};
  if (node->inputs.empty() || !is_8_bit(node.input(0).dtype())) return {};
  StagePlan stage;
  if (node.is(ops::dequantize_op)) {
    stage = elementwise_stage(request, node.input(0), 6);
    stage.set_kernel(KernelId::dequantize, convert_params(stage, node.input(0).type()));
  } else if (node.is(ops::flip_sign_op)) {
    stage = elementwise_stage(request, node.input(0), 4);
    stage.set_kernel(KernelId::flip_sign, stage.out.extent());
  } else if (node.is(ops::table_op)) {
    stage = elementwise_stage(request, node.input(0),
                              request.target.byte_permute && is_8_bit(node.dtype()) ? 8 : 40);
    stage.set_kernel(is_8_bit(node.dtype()) ? KernelId::lookup : KernelId::lookup_f32, stage.out.extent());
    stage.operands = {node.input(1)};
  } else {
    return {};
  }
  return {stage};
}

StagePlan copy_stage(Value source) {
  // As rows of elements, since a tensor's bytes may not fit 32 bits. Packed nibbles go as bytes.
  const auto bytes = static_cast<int64_t>(source.type().bytes());
  const auto element_bytes = static_cast<int64_t>(byte_size(source.dtype()));
  const Image image = {.rows = bytes / element_bytes, .channels = element_bytes};
  StagePlan stage = {.node = source, .input = source, .in = image, .out = image};
  stage.set_kernel(KernelId::copy, image.extent());
  stage.cycles = {.fixed = 60, .per_row_and_channel = 1.0 / 32};
  return stage;
}

}  // namespace sprat
