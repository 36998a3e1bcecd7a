#include "ops/window.h"

#include "base/checked.h"
#include "ops/elements.h"

namespace sprat {

CodeRange code_bounds(const Bounds& bounds, const TensorType& type) {
  const CodeRange range = code_range(type.dtype);
  const Quant quant = type.quant ? type.quant : Quant{1, 0};
  const int32_t offset = unsigned_offset(type.dtype);
  const auto code = [&](Real bound) {
    const float signed_code = bound.f32() / quant.scale + static_cast<float>(quant.zero_point - offset);
    return static_cast<int32_t>(to_code(signed_code, offset, range));
  };
  return {code(bounds.min), code(bounds.max)};
}

Dim window_positions(const Window& window, Dim extent) {
  const auto within = [](int64_t value, int64_t least) { return value >= least && value <= max_elements; };
  require(within(window.size, 1) && within(window.stride, 1) && within(window.dilation, 1),
          "a window's size, stride and dilation must be positive, not {}, {} and {}", window.size,
          window.stride, window.dilation);
  require(within(window.pad_before, 0) && within(window.pad_after, 0),
          "a window cannot be padded by {} and {}", window.pad_before, window.pad_after);
  const Dim padded = extent + window.pad_before + window.pad_after;
  require(padded <= max_elements, "an input of {} is too large when padded to {}", extent, padded);
  require(window.span() <= padded, "a window that spans {} does not fit an input of {}, padded to {}",
          window.span(), extent, padded);
  return (padded - window.span()) / window.stride + 1;
}

std::string to_string(const Bounds& bounds) {
  return bounds.unbounded() ? "" : fmt::format(" clamp [{:g}, {:g}]", double{bounds.min}, double{bounds.max});
}

std::string to_string(const Window& rows, const Window& columns) {
  std::string text = fmt::format("{}x{}", rows.size, columns.size);
  if (rows.stride > 1 || columns.stride > 1)
    text += fmt::format(" stride {}x{}", rows.stride, columns.stride);
  if (rows.dilation > 1 || columns.dilation > 1) {
    text += fmt::format(" dilation {}x{}", rows.dilation, columns.dilation);
  }
  if (rows.pad_before + rows.pad_after + columns.pad_before + columns.pad_after > 0) {
    text += fmt::format(" pad {},{},{},{}", rows.pad_before, rows.pad_after, columns.pad_before,
                        columns.pad_after);
  }
  return text;
}

}  // namespace sprat
