#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace sprat::data {

// Rows of pixels, with their channels side by side.
struct Image {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;
  std::vector<uint8_t> pixels;
  bool turned = false;  // By its EXIF orientation.
};

bool is_image(std::string_view bytes);

// A JPEG or PNG, upright, as 8-bit grey (1 channel) or RGB (3). Alpha is dropped, as Pillow's convert does.
Image decode_image(std::string_view bytes, int channels);

}  // namespace sprat::data
