// Attention, rotary embeddings, and caches. language_params.h has the layouts.
#include "ops/attention.h"

#include <cmath>

#include "kernels/language_params.h"
#include "ops/index.h"
#include "plan/select/select.h"

namespace sprat {
namespace {

Visibility visibility_of(Value visible, int64_t positions) {
  using enum Visibility::Kind;
  const Shape& shape = visible.shape();
  if (shape.rank() < 2) return {shape.rank() == 0 ? all : counts, narrow(positions)};
  const auto stride = [&](int from_end) {
    const int axis = shape.rank() - from_end;
    return narrow(axis < 0 || shape[axis] == 1 ? 0 : shape.product(axis + 1, shape.rank()));
  };
  return {mask, narrow(positions), hidden_by_mask, stride(4), stride(3), stride(2)};
}

CacheLayout cache_of(Value node, int64_t positions) {
  using enum CacheLayout::Format;
  const auto& attrs = node.attrs<AttentionAttrs>();
  const Value keys = node.input(1);
  const int32_t heads = narrow(keys.shape()[attrs.heads_first != 0 ? 1 : 2]);
  CacheLayout cache = {.format = keys.dtype() == DType::float32 ? float32
                                 : keys.dtype() == DType::int8  ? int8
                                                                : float16,
                       .heads = heads,
                       .position_stride = attrs.heads_first != 0 ? 1 : heads,
                       .head_stride = attrs.heads_first != 0 ? narrow(positions) : 1,
                       .sizes = {narrow(keys.shape()[3]), narrow(node.shape()[3])}};
  for (size_t i = 0; i < 2 && node->inputs.size() > 8; ++i)
    cache.places[i] = indices_of(node.input(8 + 2 * i), positions, {.wrap_negative = attrs.wrap_negative});
  return cache;
}

StagePlan attention_stage(const Request& request) {
  const Value node = request.node;
  const auto& attrs = node.attrs<AttentionAttrs>();
  const int64_t rows = node.shape()[1];
  const int64_t heads = node.shape()[2];
  const int64_t size = node.shape()[3];
  const int64_t positions = node.input(1).shape()[attrs.heads_first != 0 ? 2 : 1];
  const CacheLayout cache = cache_of(node, positions);
  StagePlan stage = {
      .node = node, .operands = node->inputs, .out = {node.shape()[0], rows, 1, heads * size, 4}};
  stage.set_kernel(KernelId::attention_f32,
                   AttentionParams{.rows = narrow(rows),
                                   .heads = narrow(heads),
                                   .group = narrow(heads / cache.heads),
                                   .visibility = visibility_of(node.input(3), positions),
                                   .cache = cache,
                                   .scale = attrs.scale.f32(),
                                   .empty_row = attrs.zero_masked_rows != 0 ? 0 : NAN,
                                   .zero_nan_rows = narrow(attrs.zero_nan_rows)});
  const int64_t lanes = request.target.geometry().lanes();
  const int64_t sizes = cache.sizes[0] + size;
  constexpr int64_t block = AttentionParams::block;
  stage.channel_step = size;
  stage.row_step = std::min(rows, 2 * lanes);
  stage.scratch = {.fixed = real(4 * (block * sizes + 2 * heads +
                                      2 * lanes * (3 * block + (AttentionParams::batches + 1) * sizes)))};
  // How much of a buffer is filled is not known yet. A few hundred positions are typical.
  const double seen = real(ops::attends_to_buffer(*node) ? std::min(positions, rows + 256) : positions);
  const double products = seen * real(sizes) / real(size);
  stage.cycles = {.fixed = 300,
                  .per_channel = products / 2 * real(cache.heads) / real(heads),
                  .per_row_and_channel = 1 + 1.25 * products * request.target.vector_cycles() / real(lanes)};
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
  StagePlan stage = whole_stage(node, {node.input(1), node.input(2)});
  const auto& attrs = node.attrs<IndexAttrs>();
  const Shape& shape = node.shape();
  const size_t slice_bytes = byte_size(node.dtype(), shape.product(attrs.axis + 1, shape.rank()));
  stage.set_kernel(
      KernelId::write_slices,
      WriteSlicesParams{shape.product(0, attrs.axis), indices_of(node.input(1), shape[attrs.axis], attrs),
                        static_cast<int64_t>(slice_bytes)});
  return stage;
}

}  // namespace sprat
