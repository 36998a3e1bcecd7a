// What follows a detector's network: top-k, suppression, masks, RoiAlign and scatters.
#include <algorithm>

#include "kernels/selection_params.h"
#include "ops/nonzero.h"
#include "ops/reduce.h"
#include "ops/roi_align.h"
#include "ops/suppress.h"
#include "plan/select/select.h"

namespace sprat {
namespace {

double ranking_bytes(int64_t room) { return real(16 * (room + ranking_slack)); }

// Each of `rows` rows of the result is computed apart from the others.
StagePlan stage_of_rows(Value node, int64_t images, int64_t rows) {
  const int64_t row_elements = node.type().elements() / (images * rows);
  return {.node = node,
          .operands = node->inputs,
          .out = {images, rows, 1, row_elements, static_cast<int64_t>(byte_size(node.dtype()))}};
}

StagePlan top_k_stage(Value node) {
  const int64_t length = node.input(0).shape().back();
  const int64_t count = node.shape().back();
  // A few are kept sorted as they come, and many in batches.
  const int64_t room = std::min(length, count <= 16 ? count + 8 : 3 * count + 256);
  StagePlan stage = stage_of_rows(node, 1, node.type().elements() / count);
  stage.set_kernel(KernelId::top_k_f32, TopKParams{narrow(length), narrow(count), narrow(room),
                                                   node.attrs<ArgsortAttrs>().descending != 0 ? 1 : 0});
  stage.scratch = {.fixed = ranking_bytes(room)};
  stage.cycles = {.fixed = 60, .per_row = real(length + 60 * room)};
  return stage;
}

StagePlan suppress_stage(Value node) {
  const Shape& scores = node.input(1).shape();
  const int64_t most = std::clamp<int64_t>(node.attrs<SuppressAttrs>().most_per_class, 0, scores[2]);
  const int64_t kept_room = round_up(most, SuppressParams::block);
  StagePlan stage = whole_stage(node, node->inputs);
  stage.set_kernel(
      KernelId::suppress_f32,
      SuppressParams{narrow(scores[0]), narrow(scores[1]), narrow(scores[2]), narrow(most), narrow(kept_room),
                     narrow(node.shape()[0]), node->inputs.size() > 3 ? 1 : 0});
  stage.scratch = {.fixed = ranking_bytes(scores[2]) + real(20 * kept_room)};
  return stage;
}

StagePlan nonzero_stage(Value node) {
  StagePlan stage = whole_stage(node, node->inputs);
  stage.set_kernel(KernelId::nonzero, NonzeroParams{node.input(0).type().elements(),
                                                    node.is(ops::nonzero_op) ? node.type().elements() : 0});
  return stage;
}

std::optional<Logic> logic_of(Value node) {
  if (node.is(ops::cast_op) && node.dtype() == DType::float32) return Logic::to_float;
  if (node.is(ops::unary_op) && node.attrs<UnaryAttrs>().kind == Unary::logical_not) return Logic::negate;
  if (!node.is(ops::binary_op) || node.input(0).shape() != node.input(1).shape()) return std::nullopt;
  const auto& [kind, bounds] = node.attrs<BinaryAttrs>();
  if (!bounds.unbounded()) return std::nullopt;
  if (kind == Binary::bitwise_and) return Logic::both;
  if (kind == Binary::bitwise_or) return Logic::either;
  return kind == Binary::bitwise_xor ? std::optional(Logic::differ) : std::nullopt;
}

Candidates select_logic(Value node) {
  const std::optional<Logic> kind = logic_of(node);
  if (!kind) return {};
  StagePlan stage = {.node = node, .operands = node->inputs, .out = Image::of(node.type())};
  stage.set_kernel(KernelId::logic,
                   LogicParams{stage.out.rows, stage.out.columns * stage.out.channels, *kind});
  stage.cycles = {.fixed = 60, .per_row = real(stage.out.row_bytes()) / 12};
  return {stage};
}

StagePlan roi_align_stage(Value node) {
  const auto& attrs = node.attrs<RoiAlignAttrs>();
  const Shape& x = node.input(0).shape();
  StagePlan stage = stage_of_rows(node, 1, node.shape()[0]);
  stage.set_kernel(KernelId::roi_align_f32,
                   RoiAlignParams{narrow(x[0]), narrow(x[1]), narrow(x[2]), narrow(x[3]), narrow(attrs.rows),
                                  narrow(attrs.columns), narrow(attrs.samples), RoiAlignAttrs::most_samples,
                                  attrs.scale.f32(), attrs.half_pixel != 0 ? 1 : 0});
  stage.scratch = {.fixed = real(stage.out.row_bytes())};
  stage.cycles = {.fixed = 60, .per_row = real(stage.out.row_bytes()) / 2};
  return stage;
}

Candidates select_scatter(Value node) {
  const auto& attrs = node.attrs<IndexAttrs>();
  if (attrs.accumulate != 0 && (attrs.reduction != Binary::add || node.dtype() != DType::float32)) return {};
  StagePlan stage = stage_of_rows(node, node.shape().product(0, attrs.axis), node.shape()[attrs.axis]);
  const Indices indices = indices_of(node.input(1), stage.out.rows, attrs);
  stage.set_kernel(KernelId::scatter_slices, ScatterParams{indices, stage.out.row_bytes(), attrs.accumulate});
  stage.cycles = {.fixed = real(60 + 4 * indices.count), .per_row = real(stage.out.row_bytes()) / 12};
  return {stage};
}

}  // namespace

Candidates select_selection(const Request& request) {
  const Value node = request.node;
  if (node.is(ops::nonzero_op) || node.is(ops::count_nonzero_op)) return {nonzero_stage(node)};
  if (node.is(ops::suppress_op)) return {suppress_stage(node)};
  if (node.is(ops::scatter_op)) return select_scatter(node);
  if (node.input(0).dtype() == DType::boolean) return select_logic(node);
  if (node.input(0).dtype() != DType::float32) return {};
  if (node.is(ops::argsort_op)) return {top_k_stage(node)};
  if (node.is(ops::roi_align_op) && node.attrs<RoiAlignAttrs>().maximum == 0) return {roi_align_stage(node)};
  return {};
}

}  // namespace sprat
