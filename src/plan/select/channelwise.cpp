#include "ops/channelwise.h"

#include "kernels/channelwise_params.h"
#include "plan/select/select.h"

namespace sprat {

Candidates select_channelwise(const Request& request) {
  const Value node = request.node;
  const bool snake = node.is(ops::snake_op);
  if (!snake && !node.is(ops::channel_affine_op) && !node.is(ops::variance_op)) return {};
  const Value x = node.input(0);
  const int64_t channels = x.shape().back();
  const int64_t pixels = x.type().elements() / node.input(1).type().elements();
  StagePlan stage = elementwise_stage(request, x, snake ? 24 : 6);
  KernelId kernel = snake ? KernelId::snake_f32 : KernelId::channel_affine_f32;
  if (node.is(ops::variance_op)) {
    kernel = KernelId::variance_f32;
    stage.out = {node.type().elements() / channels, 1, 1, channels, 4};
    stage.in = {stage.out.images, pixels, 1, channels, 4};
    stage.window = {.stride = narrow(pixels), .span = narrow(pixels)};
    stage.elementwise = false;
    stage.scratch = {.fixed = 128, .per_channel = 8};
    stage.cycles = {.fixed = 100, .per_channel = real(pixels) / 8};
  }
  stage.operands.assign(node->inputs.begin() + 1, node->inputs.end());
  stage.set_kernel(kernel, ChannelwiseParams{stage.in.extent(), narrow(pixels)});
  return {stage};
}

}  // namespace sprat
