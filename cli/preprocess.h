// From an image file to a model's input, as torchvision's Resize, CenterCrop and Normalize do it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sprat/model_info.h"

namespace sprat::cli {

inline constexpr int64_t largest_image_side = 16384;

enum class Normalization { imagenet, unit, signed_unit, none };

std::optional<Normalization> parse_normalization(std::string_view name);

// Whatever is empty gets a default that suits the input.
struct ImageOptions {
  Shape resize;  // The shorter side, or height and width.
  Shape crop;    // A square's side, or height and width.
  std::optional<Normalization> normalization;
  std::vector<double> mean;
  std::vector<double> deviation;
  bool bgr = false;
};

struct PreparedImage {
  Tensor tensor;      // float32, or uint8 for an input that takes plain pixels.
  std::string steps;  // What was applied, in words.
};

// `shape` is the input's, after any --shape.
PreparedImage prepare_image(std::string_view bytes, const TensorInfo& input, const Shape& shape,
                            const ImageOptions& options);

}  // namespace sprat::cli
