// Resizing. Its table of rows and pixels follows its parameters.
#include "kernels/movement_params.h"
#include "ops/pool.h"
#include "plan/select/select.h"

namespace sprat {

Candidates select_resize(const Request& request) {
  const Value node = request.node;
  if (!node.is(ops::resize_op)) return {};
  const auto& attrs = node.attrs<ResizeAttrs>();
  const bool nearest = attrs.interpolation == Interpolation::nearest;
  const Image in = Image::of(node.input(0).type());
  const int64_t image_bytes = in.rows * in.row_bytes();
  if ((!nearest && node.dtype() != DType::float32) || image_bytes > INT32_MAX) return {};

  StagePlan stage = {.node = node, .operands = node->inputs, .out = Image::of(node.type())};
  // The steps should be small beside the tensors, whose size is not checked until the plan is made.
  constexpr int64_t most_steps = 1 << 22;
  if (stage.out.rows + stage.out.columns > most_steps) return {};
  const int64_t pixel_bytes = in.channels * in.element_bytes;
  const Extent extent = stage.out.extent();
  stage.set_kernel(nearest ? KernelId::resize_nearest : KernelId::resize_bilinear_f32,
                   ResizeParams{image_bytes, pixel_bytes, extent.rows, extent.columns});
  const auto append_steps = [&](Real step, int64_t outputs, int64_t inputs, int64_t bytes) {
    const float applied = resize_step(attrs, step, inputs, outputs);
    for (int64_t i = 0; i < outputs; ++i) {
      const ResizeTap tap = resize_tap(attrs, applied, i, inputs);
      const ResizeStep entry = {narrow(tap.first * bytes), narrow(tap.second * bytes), tap.weight};
      stage.params.resize(stage.params.size() + sizeof entry);
      std::memcpy(&stage.params[stage.params.size() - sizeof entry], &entry, sizeof entry);
    }
  };
  append_steps(attrs.row_step, extent.rows, in.rows, in.row_bytes());
  append_steps(attrs.column_step, extent.columns, in.columns, pixel_bytes);
  if (!nearest) stage.scratch = {.fixed = real(in.row_bytes() + 128)};
  stage.cycles = {.fixed = 60, .per_row = real(extent.columns * (48 + pixel_bytes)) / 16};
  return {stage};
}

}  // namespace sprat
