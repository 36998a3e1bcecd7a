// Attention, rotary embeddings, and caches. language_params.h has the layouts.
#include "ops/attention.h"

#include <cmath>

#include "kernels/language_params.h"
#include "ops/index.h"
#include "plan/select/select.h"

namespace sprat {
namespace {

Visibility visibility_of(Value visible, int64_t positions) {
  return {narrow(positions), visible.dtype() == DType::float32 ? 1 : 0, hidden_by_mask};
}

WriteSlicesParams slices_of(const TensorType& whole, Value indices, const IndexAttrs& attrs) {
  const Shape& shape = whole.shape;
  return {shape.product(0, attrs.axis), indices_of(indices, shape[attrs.axis], attrs),
          static_cast<int64_t>(byte_size(whole.dtype, shape.product(attrs.axis + 1, shape.rank())))};
}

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
                                   .visibility = visibility_of(node.input(3), positions),
                                   .position_stride = narrow(heads_first ? size : key_heads * size),
                                   .head_stride = narrow(heads_first ? positions * size : size),
                                   .scale = attrs.scale.f32(),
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

StagePlan read_cache_stage(Value node) {
  const Shape& shape = node.shape();
  const Value visible = node.input(3);
  ReadCacheParams params = {narrow(shape[0]), narrow(shape[2]), narrow(shape[3]), narrow(visible.shape()[0]),
                            visibility_of(visible, shape[1])};
  if (node->inputs.size() > 4) params.fresh = slices_of(node.type(), node.input(4), node.attrs<IndexAttrs>());
  StagePlan stage = whole_stage(node, node->inputs);
  stage.set_kernel(KernelId::read_cache, params);
  return stage;
}

}  // namespace

Candidates select_attention(const Request& request) {
  if (request.node.is(ops::attention_op)) return {attention_stage(request)};
  if (request.node.is(ops::rotary_op)) return {rotary_stage(request)};
  if (request.node.is(ops::read_cache_op)) return {read_cache_stage(request.node)};
  return {};
}

StagePlan scatter_in_place(Value node) {
  StagePlan stage = whole_stage(node, {node.input(1), node.input(2)});
  stage.set_kernel(KernelId::write_slices, slices_of(node.type(), node.input(1), node.attrs<IndexAttrs>()));
  return stage;
}

}  // namespace sprat
