#include "data/preprocess.h"

#include <algorithm>

#include "base/failure.h"
#include "data/fit_input.h"
#include "data/image.h"
#include "data/resize.h"

namespace sprat::data {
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
  fail(Code::invalid_input,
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

void check_options(const ImageOptions& options) {
  for (const Shape& sides : {options.resize, options.crop}) {
    const auto usable = [](int64_t side) { return side > 0 && side <= largest_image_side; };
    if (sides.rank() > 2 || !std::ranges::all_of(sides, usable))
      fail(Code::invalid_option, "an image needs one or two sides from 1 to {}, not {}", largest_image_side,
           sides);
  }
  for (const size_t count : {options.levels.mean.size(), options.levels.deviation.size()}) {
    if (count == 2 || count > 3)
      fail(Code::invalid_option, "a mean or a deviation needs one number or three, not {}", count);
  }
}

Tensor to_tensor(const Image& image, const Shape& shape, const Layout& layout, const Levels& levels,
                 bool bgr) {
  Tensor tensor = unwrap(Tensor::zeros(DType::float32, shape));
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

PreparedImage prepare_image(std::string_view bytes, const TensorInfo& input, const Shape& shape,
                            const ImageOptions& options, const RangeAt& range_at) {
  check_options(options);
  const Layout layout = layout_of(input, shape);
  const int64_t channels = shape[layout.channel_axis];
  const Image image = decode_image(bytes, static_cast<int>(channels));
  const Size original{image.height, image.width};
  const Size crop =
      crop_size({shape[layout.row_axis], shape[layout.row_axis + 1]}, original, options, input.dynamic);
  const Size resized = resized_size(original, crop, options.resize);
  if (resized.height < crop.height || resized.width < crop.width) {
    fail(Code::invalid_input, "--resize gives {}x{}, from which {}x{} cannot be cropped", resized.height,
         resized.width, crop.height, crop.width);
  }

  Shape result_shape = shape;
  if (shape.rank() == 4) result_shape[0] = 1;
  result_shape[layout.row_axis] = crop.height;
  result_shape[layout.row_axis + 1] = crop.width;
  const std::optional<RealRange> range = range_at(result_shape);
  const Levels levels = levels_for(options.levels, input, channels, range);
  const Tensor tensor =
      to_tensor(resize_and_crop(image, resized, crop), result_shape, layout, levels, options.bgr);
  if (range) check_range(tensor, input, *range);

  std::string steps =
      fmt::format("{}x{}{}", image.height, image.width, image.turned ? " once turned upright" : "");
  if (resized != original) steps += fmt::format(", resized to {}x{}", resized.height, resized.width);
  if (crop != resized) steps += fmt::format(", cropped to the central {}x{}", crop.height, crop.width);
  steps += fmt::format(", {} {}", channels == 1 ? "grey" : options.bgr ? "BGR" : "RGB", to_text(levels));
  return {takes_plain_pixels(input) ? unwrap(tensor.to(DType::uint8)) : tensor, steps};
}

}  // namespace sprat::data
