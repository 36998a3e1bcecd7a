#include "base/failure.h"
#include "ops/elements.h"
#include "ops/pool.h"

namespace sprat {
namespace {

// Blends `count` channels of two pixels of a row.
void blend_columns(const TensorView& x, int64_t row, const ResizeTap& tap, int64_t count, double* values) {
  const int64_t channels = x.shape[3];
  load(x, row + tap.first * channels, 1, count, values);
  for_each_element<double>(x, row + tap.second * channels, 1, count, [&](int64_t i, double second) {
    values[i] = (1.0F - tap.weight) * values[i] + tap.weight * second;
  });
}

void blend_pixel(const Call& call, int64_t image, const ResizeTap& row, const ResizeTap& column,
                 int64_t result) {
  const TensorView& x = call.in[0];
  const int64_t line = x.shape[2] * x.shape[3];
  for (int64_t channel = 0; channel < x.shape[3]; channel += block_size) {
    const int64_t count = std::min(block_size, x.shape[3] - channel);
    double upper[block_size];
    double lower[block_size];
    blend_columns(x, image + row.first * line + channel, column, count, upper);
    blend_columns(x, image + row.second * line + channel, column, count, lower);
    for (int64_t i = 0; i < count; ++i) {
      const double blended = (1.0F - row.weight) * upper[i] + row.weight * lower[i];
      // Halves go up, which does not depend on whether codes are signed.
      upper[i] = is_float(x.dtype) ? blended : std::floor(blended + 0.5);
    }
    store(call.out, result + channel, 1, count, upper);
  }
}

Status run_resize(const Call& call) {
  const auto& attrs = call.attrs<ResizeAttrs>();
  const Shape& x = call.in[0].shape;
  const Shape& y = call.out.shape;
  const auto pixel_bytes = static_cast<int64_t>(byte_size(call.out.dtype, y[3]));
  const float row_step = resize_step(attrs, attrs.row_step, x[1], y[1]);
  const float column_step = resize_step(attrs, attrs.column_step, x[2], y[2]);
  for (int64_t line = 0; line < y[0] * y[1]; ++line) {
    const int64_t image = line / y[1];
    const ResizeTap row = resize_tap(attrs, row_step, line % y[1], x[1]);
    for (int64_t i = 0; i < y[2]; ++i) {
      const ResizeTap column = resize_tap(attrs, column_step, i, x[2]);
      if (attrs.interpolation == Interpolation::bilinear) {
        blend_pixel(call, image * x.product(1, 4), row, column, (line * y[2] + i) * y[3]);
        continue;
      }
      const int64_t source = (image * x[1] + row.first) * x[2] + column.first;
      std::memcpy(call.out.as<std::byte>() + (line * y[2] + i) * pixel_bytes,
                  call.in[0].as<std::byte>() + source * pixel_bytes, static_cast<size_t>(pixel_bytes));
    }
  }
  return Status::ok;
}

std::string describe_resize(const Node& node) {
  const auto& attrs = node.attrs<ResizeAttrs>();
  constexpr const char* rules[] = {"asymmetric", "half-pixel", "align-corners"};
  return fmt::format("{} {}", attrs.interpolation == Interpolation::nearest ? "nearest" : "bilinear",
                     rules[static_cast<size_t>(attrs.coordinates)]);
}

Real step_to_keep(const ResizeAttrs& attrs, Real given, Dim from, Dim to) {
  require(from > 0 && to >= 0, "{} positions cannot be resized to {}", from, to);
  require(given >= 0 && std::isfinite(given.f32()), "a resize cannot take steps of {}", double{given});
  if (from.is_open() || to.is_open()) return given.f32();
  return resize_step(attrs, given, from.hint(), to.hint());
}

}  // namespace

float resize_step(const ResizeAttrs& attrs, Real given, int64_t from, int64_t to) {
  if (attrs.coordinates == Coordinates::align_corners) {
    return to > 1 ? static_cast<float>(from - 1) / static_cast<float>(to - 1) : 0;
  }
  // PyTorch copies an axis whose size stays, whatever the factor.
  if (from == to || to == 0) return 1;
  return given > 0 ? given.f32() : static_cast<float>(from) / static_cast<float>(to);
}

ResizeTap resize_tap(const ResizeAttrs& attrs, float step, int64_t output, int64_t input_size) {
  const bool nearest = attrs.interpolation == Interpolation::nearest;
  const auto index = static_cast<float>(output);
  float position = index * step;
  if (attrs.coordinates == Coordinates::half_pixel) {
    position = std::max((index + 0.5F) * step - (nearest ? 0.0F : 0.5F), 0.0F);
  }
  const int64_t first = std::min(saturate<int64_t>(position), input_size - 1);
  if (nearest) return {first, first, 0};
  return {first, std::min(first + 1, input_size - 1), std::min(position - static_cast<float>(first), 1.0F)};
}

namespace ops {

constinit const Op resize_op{.name = "resize", .reference = run_resize, .describe = describe_resize};

Value resize(Value x, Dim height, Dim width, ResizeAttrs attrs) {
  require(x.rank() == 4, "resize needs an image of rank 4, not shape {}", x.dims());
  require_whole_bytes("resize", x);
  const Dim rows = x.dims()[1];
  const Dim columns = x.dims()[2];
  if (Dims{rows, columns} == Dims{height, width}) return x;
  attrs.row_step = step_to_keep(attrs, attrs.row_step, rows, height);
  attrs.column_step = step_to_keep(attrs, attrs.column_step, columns, width);
  return x.graph().add(resize_op, {x}, x.open_type().with_shape({x.dims()[0], height, width, x.dims()[3]}),
                       attrs);
}

}  // namespace ops
}  // namespace sprat
