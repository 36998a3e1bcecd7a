#pragma once

#include "data/image.h"

namespace sprat::data {

struct Size {
  int64_t height = 0;
  int64_t width = 0;

  bool operator==(const Size&) const = default;
};

// The pixels that Pillow's bilinear resize and then torchvision's CenterCrop give. `crop` is no larger than
// `resized`, and only it is computed.
Image resize_and_crop(const Image& source, Size resized, Size crop);

}  // namespace sprat::data
