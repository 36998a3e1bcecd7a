// Attention, rotary embeddings, and writes into a cache. language_params.h has the layouts.
#include "ops/attention.h"

#include <cmath>

#include "kernels/language_params.h"
#include "ops/index.h"
#include "plan/select/select.h"

namespace sprat {
namespace {

int32_t narrow(int64_t number) { return static_cast<int32_t>(number); }

StagePlan attention_stage(const Request& request) {
  const Value node = request.node;
  const auto& attrs = node.attrs<AttentionAttrs>();
  const bool heads_first = attrs.heads_first != 0;
  const int64_t rows = node.shape()[1];
  const int64_t heads = node.shape()[2];
  const int64_t size = node.shape()[3];
  const int64_t positions = node.input(1).shape()[heads_first ? 2 : 1];
  const int64_t key_heads = node.input(1).shape()[heads_first ? 1 : 2];
  StagePlan stage = {
      .node = node, .operands = node->inputs, .out = {node.shape()[0], rows, 1, heads * size, 4}};
  stage.set_kernel(KernelId::attention_f32,
                   AttentionParams{.rows = narrow(rows),
                                   .heads = narrow(heads),
                                   .group = narrow(heads / key_heads),
                                   .size = narrow(size),
                                   .positions = narrow(positions),
                                   .position_stride = narrow(heads_first ? size : key_heads * size),
                                   .head_stride = narrow(heads_first ? positions * size : size),
                                   .masked = node.input(3).dtype() == DType::float32 ? 1 : 0,
                                   .scale = attrs.scale.f32(),
                                   .hidden = hidden_by_mask,
                                   .empty_row = attrs.zero_masked_rows != 0 ? 0 : NAN});
  const int64_t lanes = request.target.geometry().lanes();
  stage.channel_step = size;
  stage.row_step = std::min(rows, 2 * lanes);
  stage.scratch = {.fixed = real(4 * std::max(2 * lanes * (positions + 2 * size), heads * positions))};
  // How much of the cache is filled is not known yet. A few hundred positions are typical.
  const double seen = real(std::min(positions, rows + 256));
  stage.cycles = {.fixed = 300,
                  .per_channel = seen * real(key_heads) / real(heads),
                  .per_row_and_channel = 3 * seen * request.target.vector_cycles() / real(lanes)};
  return stage;
}

StagePlan rotary_stage(const Request& request) {
  const Value node = request.node;
  StagePlan stage = elementwise_stage(request, node.input(0), 6);
  stage.operands = {node.input(1), node.input(2)};
  stage.channel_step = 0;
  stage.channelwise = false;
  stage.set_kernel(KernelId::rotary_f32,
                   RotaryParams{stage.out.extent(), node.attrs<RotaryAttrs>().adjacent != 0 ? 1 : 0});
  return stage;
}

}  // namespace

Candidates select_attention(const Request& request) {
  if (request.node.is(ops::attention_op)) return {attention_stage(request)};
  if (request.node.is(ops::rotary_op)) return {rotary_stage(request)};
  return {};
}

StagePlan scatter_in_place(Value node) {
  const auto& attrs = node.attrs<IndexAttrs>();
  const Shape& shape = node.shape();
  const Value indices = node.input(1);
  StagePlan stage = {.node = node, .operands = {indices, node.input(2)}};
  stage.out.element_bytes = static_cast<int64_t>(node.type().bytes());
  stage.set_kernel(
      KernelId::write_slices,
      WriteSlicesParams{
          shape.product(0, attrs.axis), shape[attrs.axis], indices.type().elements(),
          static_cast<int64_t>(byte_size(node.dtype(), shape.product(attrs.axis + 1, shape.rank()))),
          bit_width(indices.dtype()) / 8, attrs.wrap_negative != 0 ? 1 : 0});
  return stage;
}

}  // namespace sprat
