#include "plan/stage_plan.h"

#include "ops/codes.h"

namespace sprat {

Image Image::of(const TensorType& type) {
  const Shape& shape = type.shape;
  const auto element_bytes = static_cast<int64_t>(byte_size(type.dtype));
  if (shape.rank() == 4) return {shape[0], shape[1], shape[2], shape[3], element_bytes};
  if (shape.rank() == 0) return {.element_bytes = element_bytes};
  return {1, shape.product(0, shape.rank() - 1), 1, shape.back(), element_bytes};
}

Extent Image::extent() const { return {narrow(rows), narrow(columns), narrow(channels)}; }

StagePlan elementwise_stage(const Request& request, Value input, double operations) {
  StagePlan stage = {.node = request.node,
                     .input = input,
                     .in = Image::of(input.type()),
                     .out = Image::of(request.node.type())};
  stage.channel_step = 64 / stage.out.element_bytes;
  stage.channelwise = true;
  stage.elementwise = stage.in.element_bytes == stage.out.element_bytes;
  const double vectors = static_cast<double>(stage.out.columns * stage.out.element_bytes) /
                         request.target.geometry().vector_bytes;
  // Two simple operations start for each multiply-add.
  stage.cycles = {.fixed = 60,
                  .per_row_and_channel = vectors * operations * request.target.vector_cycles() / 2};
  return stage;
}

StagePlan whole_stage(Value node, std::vector<Value> operands) {
  return {.node = node,
          .operands = std::move(operands),
          .out = {.element_bytes = static_cast<int64_t>(node.type().bytes())}};
}

StagePlan window_stage(Value node, const Window& rows) {
  return {.node = node,
          .input = node.input(0),
          .in = Image::of(node.input(0).type()),
          .out = Image::of(node.type()),
          .window = {narrow(rows.stride), narrow(rows.pad_before), narrow(rows.span())}};
}

bool fits_kernels(const Image& in, const Window& rows, const Window& columns) {
  const auto modest = [](const Window& window) {
    constexpr int64_t limit = 1 << 12;
    return window.pad_before >= 0 && window.pad_after >= 0 && window.dilation < limit &&
           window.stride < limit;
  };
  const auto padded = [](const Window& window, int64_t extent) {
    return static_cast<double>(extent + window.pad_before + window.pad_after);
  };
  const auto pixel_bytes = static_cast<double>(in.channels * std::max<int64_t>(in.element_bytes, 2));
  return modest(rows) && modest(columns) &&
         padded(rows, in.rows) * padded(columns, in.columns) * pixel_bytes < INT32_MAX;
}

Axis axis_of(const Window& window, int64_t input, int64_t output) {
  // With one tap, a dilation would only overflow the kernels' strides.
  return {narrow(input),
          narrow(output),
          narrow(window.size),
          narrow(window.stride),
          window.size == 1 ? 1 : narrow(window.dilation),
          narrow(window.pad_before)};
}

OutputRange output_range(const Bounds& bounds, const TensorType& result) {
  OutputRange range = {.min = bounds.min.f32(), .max = bounds.max.f32()};
  if (is_8_bit(result.dtype)) {
    const CodeRange codes = code_bounds(bounds, result.quant ? result : TensorType{result.dtype, {}, {1, 0}});
    const int32_t shift = result.dtype == DType::int8 ? 128 : 0;
    range.zero_point = static_cast<int16_t>(result.quant.zero_point + shift);
    range.min_code = static_cast<uint8_t>(codes.min + shift);
    range.max_code = static_cast<uint8_t>(codes.max + shift);
  }
  return range;
}

}  // namespace sprat
