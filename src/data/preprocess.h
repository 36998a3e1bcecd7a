// From an image file to a model's input, as torchvision's Resize, CenterCrop and Normalize do it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "data/normalization.h"

namespace sprat::data {

struct PreparedImage {
  Tensor tensor;      // float32, or uint8 for an input that takes plain pixels.
  std::string steps;  // What was applied, in words.
};

// The values that the input takes unclipped when it has this shape, if it is quantized.
using RangeAt = std::function<std::optional<RealRange>(const Shape&)>;

// `shape` is the input's, after any --shape.
PreparedImage prepare_image(std::string_view bytes, const TensorInfo& input, const Shape& shape,
                            const ImageOptions& options, const RangeAt& range_at);

}  // namespace sprat::data
