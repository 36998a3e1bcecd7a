// DynamicConvParams has the layout.
#include "ops/dynamic_conv.h"

#include <numeric>

#include "kernels/dynamic_conv_params.h"
#include "plan/select/conv.h"
#include "plan/select/select.h"

namespace sprat {

Candidates select_dynamic_conv(const Request& request) {
  const Value node = request.node;
  if (!node.is(ops::dynamic_conv_op)) return {};
  const LayerFacts layer = {.node = node,
                            .attrs = node.attrs<ConvAttrs>(),
                            .in = Image::of(node.input(0).type()),
                            .out = Image::of(node.type()),
                            .integer = true};
  if (!fits_kernels(layer.in, layer.attrs.rows, layer.attrs.columns)) return {};
  StagePlan stage = direct_stage(layer, request.target);
  const int64_t stride = round_up(layer.out.channels, 16);
  DynamicConvParams params = {.stride = narrow(stride),
                              .gives_reals = node.dtype() == DType::float32 ? 1 : 0};
  std::memcpy(&params.conv, stage.params.data(), sizeof params.conv);
  stage.set_kernel(KernelId::dynamic_conv, params);
  stage.operands = {node.input(4), node.input(5)};

  Packing& packing = *stage.packing;
  packing.key.mix(KernelId::dynamic_conv);
  packing.bytes += 8 * stride;
  packing.fill = [layer, stride, pack_panels = std::move(packing.fill)](std::byte* to) {
    pack_panels(to + 8 * stride);
    const Bytes weights = evaluate(layer.weights());
    const int64_t depth = layer.taps() * layer.in.channels;
    std::memcpy(to, evaluate(layer.node.input(3)).data(), 4 * layer.out.channels);
    auto* offsets = reinterpret_cast<uint32_t*>(to);
    for (int64_t output = 0; output < layer.out.channels; ++output) {
      const std::span row = weights.as<int8_t>().subspan(output * depth, depth);
      offsets[stride + output] =
          std::accumulate(row.begin(), row.end(), offsets[output] * static_cast<uint32_t>(depth));
    }
  };

  const Window& rows = layer.attrs.rows;
  stage.scratch.fixed += real(4 * rows.span() * layer.in.columns);
  stage.scratch.per_row += real(4 * rows.stride * layer.in.columns);
  stage.cycles.per_row += real(rows.stride * layer.in.columns * (8 + layer.in.channels / 16) +
                               2 * layer.taps() * layer.out.columns);
  stage.cycles.per_row_and_channel += real(2 * layer.out.columns) / request.target.geometry().lanes();
  return {stage};
}

}  // namespace sprat
