// Quantize and dequantize of 16-bit codes.
#include "kernels/convert_16_params.h"
#include "ops/fake_quantize.h"
#include "plan/select/select.h"

namespace sprat {

Candidates select_convert_16(const Request& request) {
  const Value node = request.node;
  const bool reads = node.is(ops::dequantize_op);
  const bool writes = node.is(ops::quantize_op);
  if (!reads && !writes && !node.is(ops::fake_quantize_op)) return {};
  const Value codes = reads ? node.input(0) : node;
  if ((reads || writes) && bit_width(codes.dtype()) != 16) return {};
  const FakeQuantizeAttrs attrs =
      reads || writes ? FakeQuantizeAttrs{writes ? node.attrs<QuantizeAttrs>() : QuantizeAttrs{0, 0},
                                          codes.quant().scale, codes.quant().zero_point}
                      : node.attrs<FakeQuantizeAttrs>();
  StagePlan stage = elementwise_stage(request, node.input(0), reads ? 6 : 14);
  stage.set_kernel(KernelId::convert_16,
                   Convert16Params{.extent = stage.out.extent(),
                                   .steps = static_cast<Convert16Params::Steps>(attrs.codes.scaling),
                                   .scale = attrs.scale.f32(),
                                   .zero_point = narrow(attrs.zero_point),
                                   .min_code = narrow(attrs.codes.min),
                                   .max_code = narrow(attrs.codes.max),
                                   .reads_codes = reads,
                                   .writes_codes = writes,
                                   .is_signed = codes.dtype() == DType::int16});
  return {stage};
}

}  // namespace sprat
