#include "preprocess.h"

#include <algorithm>

#include "failure.h"
#include "image.h"
#include "resize.h"

namespace sprat::cli {
namespace {

// Where an input keeps its channels, rows and columns.
struct Layout {
  bool channels_first = true;
  int channel_axis = 0;
  int row_axis = 0;
};

Layout layout_of(const TensorInfo& input, const Shape& shape) {
  const int rank = shape.rank();
  const auto is_channels = [&](int axis) { return shape[axis] == 1 || shape[axis] == 3; };
  if (rank == 3 || (rank == 4 && (shape[0] == 1 || input.dynamic))) {
    if (is_channels(rank - 3)) return {true, rank - 3, rank - 2};
    if (is_channels(rank - 1)) return {false, rank - 1, rank - 3};
  }
  stop(Code::invalid_input,
       "input '{}' has shape {}, which is not one image of 1 or 3 channels; give it as .npy{}", input.name,
       to_string(shape), input.dynamic ? ", or add a shape such as --shape 1x3x224x224" : "");
}

Size with_shorter_side(Size size, int64_t side) {
  if (size.height <= size.width) return {side, side * size.width / size.height};
  return {side * size.height / size.width, side};
}

// By default the crop is the middle 224/256 of the picture, as in ImageNet's evaluation.
Size resized_size(Size original, Size crop, const Shape& asked) {
  if (asked.rank() == 2) return {asked[0], asked[1]};
  if (asked.rank() == 1) return with_shorter_side(original, asked[0]);
  if (original == crop) return original;
  const Size cover{crop.height * 256 / 224, crop.width * 256 / 224};
  const int64_t width_at_height = cover.height * original.width / original.height;
  if (width_at_height >= cover.width) return {cover.height, width_at_height};
  return {cover.width * original.height / original.width, cover.width};
}

Size crop_size(Size input, Size original, const ImageOptions& options, bool dynamic) {
  if (options.crop.rank() > 0) return {options.crop[0], options.crop.back()};
  if (dynamic && options.resize.rank() == 2) return {options.resize[0], options.resize[1]};
  if (input.height > 0 && input.width > 0) return input;
  return options.resize.rank() > 0 ? resized_size(original, {}, options.resize) : original;
}

// value = (pixel / divisor - mean) / deviation, for red, green and blue.
struct Levels {
  float divisor = 255;
  std::vector<double> mean = {0};
  std::vector<double> deviation = {1};

  float apply(uint8_t pixel, size_t channel) const {
    return (static_cast<float>(pixel) / divisor - static_cast<float>(mean[channel % mean.size()])) /
           static_cast<float>(deviation[channel % deviation.size()]);
  }
};

Levels levels_for(const ImageOptions& options, int64_t channels, bool plain_pixels) {
  const bool custom = !options.mean.empty() || !options.deviation.empty();
  const Normalization usual = plain_pixels               ? Normalization::none
                              : channels == 3 && !custom ? Normalization::imagenet
                                                         : Normalization::unit;
  const Normalization chosen = options.normalization.value_or(usual);
  if (plain_pixels && (custom || chosen != Normalization::none)) {
    stop(Code::invalid_input, "the model takes plain uint8 pixels, which cannot be normalised");
  }
  Levels levels;
  if (chosen == Normalization::imagenet) levels = {255, {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};
  if (chosen == Normalization::signed_unit) levels = {255, {0.5}, {0.5}};
  if (chosen == Normalization::none) levels.divisor = 1;
  if (!options.mean.empty()) levels.mean = options.mean;
  if (!options.deviation.empty()) levels.deviation = options.deviation;
  if (channels == 1 && std::max(levels.mean.size(), levels.deviation.size()) > 1) {
    stop(Code::invalid_input, "the model takes one channel, so give one --mean and one --std");
  }
  return levels;
}

std::string listed(const std::vector<double>& numbers) {
  std::string text;
  for (const double number : numbers) text += fmt::format("{}{}", text.empty() ? "" : ",", number);
  return text;
}

Tensor to_tensor(const Image& image, const Shape& shape, const Layout& layout, const Levels& levels,
                 bool bgr) {
  Tensor tensor = take(Tensor::zeros(DType::float32, shape));
  const std::span<float> values = tensor.values<float>();
  const auto channels = static_cast<size_t>(image.channels), pixels = image.pixels.size() / channels;
  for (size_t pixel = 0; pixel < pixels; ++pixel) {
    for (size_t channel = 0; channel < channels; ++channel) {
      const size_t place = bgr ? channels - 1 - channel : channel;
      values[layout.channels_first ? place * pixels + pixel : pixel * channels + place] =
          levels.apply(image.pixels[pixel * channels + channel], channel);
    }
  }
  return tensor;
}

}  // namespace

std::optional<Normalization> parse_normalization(std::string_view name) {
  if (name == "imagenet") return Normalization::imagenet;
  if (name == "unit") return Normalization::unit;
  if (name == "signed") return Normalization::signed_unit;
  if (name == "none") return Normalization::none;
  return {};
}

PreparedImage prepare_image(std::string_view bytes, const TensorInfo& input, const Shape& shape,
                            const ImageOptions& options) {
  const Layout layout = layout_of(input, shape);
  const int64_t channels = shape[layout.channel_axis];
  const Image image = decode_image(bytes, static_cast<int>(channels));
  const Size original{image.height, image.width};
  const Size crop =
      crop_size({shape[layout.row_axis], shape[layout.row_axis + 1]}, original, options, input.dynamic);
  const Size resized = resized_size(original, crop, options.resize);
  if (resized.height < crop.height || resized.width < crop.width) {
    stop(Code::invalid_input, "--resize gives {}x{}, from which {}x{} cannot be cropped", resized.height,
         resized.width, crop.height, crop.width);
  }
  const bool plain_pixels = input.dtype == DType::uint8 && !input.quantization;
  const Levels levels = levels_for(options, channels, plain_pixels);

  Shape result_shape = shape;
  if (shape.rank() == 4) result_shape[0] = 1;
  result_shape[layout.row_axis] = crop.height;
  result_shape[layout.row_axis + 1] = crop.width;
  const Tensor tensor =
      to_tensor(resize_and_crop(image, resized, crop), result_shape, layout, levels, options.bgr);

  std::string steps =
      fmt::format("{}x{}{}", image.height, image.width, image.turned ? " once turned upright" : "");
  if (resized != original) steps += fmt::format(", resized to {}x{}", resized.height, resized.width);
  if (crop != resized) steps += fmt::format(", cropped to the central {}x{}", crop.height, crop.width);
  steps += fmt::format(", {} from 0 to {}, mean {}, std {}",
                       channels == 1 ? "grey"
                       : options.bgr ? "BGR"
                                     : "RGB",
                       255 / levels.divisor, listed(levels.mean), listed(levels.deviation));
  return {plain_pixels ? take(tensor.to(DType::uint8)) : tensor, steps};
}

}  // namespace sprat::cli
