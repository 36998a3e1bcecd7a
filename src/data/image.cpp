#include "data/image.h"

#include <stb_image.h>

#include <algorithm>
#include <climits>
#include <memory>

#include "base/failure.h"

namespace sprat::data {
namespace {

using namespace std::string_view_literals;

constexpr int64_t most_pixels = int64_t{1} << 28;

bool is_jpeg(std::string_view bytes) { return bytes.starts_with("\xff\xd8\xff"); }

// Reads 0 past the end, which ends every walk below.
size_t number(std::string_view bytes, size_t offset, size_t size, bool big_endian = true) {
  if (offset > bytes.size() || size > bytes.size() - offset) return 0;
  size_t value = 0;
  for (size_t i = 0; i < size; ++i) {
    value = value << 8 | static_cast<unsigned char>(bytes[offset + (big_endian ? i : size - 1 - i)]);
  }
  return value;
}

// The EXIF data, which is laid out as a TIFF file: a JPEG's APP1 segment, or a PNG's eXIf chunk.
std::string_view exif_of(std::string_view bytes) {
  if (is_jpeg(bytes)) {
    for (size_t at = 2; number(bytes, at, 1) == 0xff; at += 2 + number(bytes, at + 2, 2)) {
      if (number(bytes, at, 2) == 0xffe1 && number(bytes, at + 2, 2) > 8 &&
          bytes.substr(at + 4).starts_with("Exif\0\0"sv)) {
        return bytes.substr(at + 10);
      }
    }
    return {};
  }
  for (size_t at = 8; at + 8 <= bytes.size(); at += 12 + number(bytes, at, 4)) {
    if (bytes.substr(at + 4).starts_with("eXIf")) return bytes.substr(at + 8);
  }
  return {};
}

size_t orientation_of(std::string_view bytes) {
  constexpr size_t orientation_tag = 0x112, entry_size = 12;
  const std::string_view exif = exif_of(bytes);
  const bool big_endian = exif.starts_with("MM");
  const size_t directory = number(exif, 4, 4, big_endian);
  for (size_t i = 0; i < number(exif, directory, 2, big_endian); ++i) {
    const size_t entry = directory + 2 + i * entry_size;
    if (number(exif, entry, 2, big_endian) == orientation_tag) return number(exif, entry + 8, 2, big_endian);
  }
  return 1;
}

// Orientations 2 to 4 mirror the stored image; 5 to 8 also swap its axes.
Image upright(const Image& stored, size_t orientation) {
  const bool swap = orientation >= 5;
  const bool mirror_columns = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool mirror_rows = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image image{swap ? stored.width : stored.height, swap ? stored.height : stored.width, stored.channels,
              std::vector<uint8_t>(stored.pixels.size()), true};
  uint8_t* out = image.pixels.data();
  for (int64_t y = 0; y < image.height; ++y) {
    for (int64_t x = 0; x < image.width; ++x) {
      int64_t row = swap ? x : y, column = swap ? y : x;
      if (mirror_rows) row = stored.height - 1 - row;
      if (mirror_columns) column = stored.width - 1 - column;
      out = std::copy_n(stored.pixels.data() + (row * stored.width + column) * stored.channels,
                        stored.channels, out);
    }
  }
  return image;
}

// With Pillow's weights, since stb_image's own are coarser.
void make_grey(Image& image) {
  const size_t count = image.pixels.size() / 3;
  for (size_t i = 0; i < count; ++i) {
    const uint8_t* rgb = &image.pixels[3 * i];
    image.pixels[i] = static_cast<uint8_t>((rgb[0] * 19595 + rgb[1] * 38470 + rgb[2] * 7471 + 0x8000) >> 16);
  }
  image.pixels.resize(count);
  image.channels = 1;
}

}  // namespace

bool is_image(std::string_view bytes) { return is_jpeg(bytes) || bytes.starts_with("\x89PNG"); }

Image decode_image(std::string_view bytes, int channels) {
  const auto* data = reinterpret_cast<const stbi_uc*>(bytes.data());
  const auto size = static_cast<int>(std::min<size_t>(bytes.size(), INT_MAX));
  int width = 0, height = 0, stored_channels = 0;
  if (stbi_info_from_memory(data, size, &width, &height, &stored_channels) &&
      int64_t{width} * height > most_pixels) {
    fail(Code::limit_exceeded, "the image has {}x{} pixels, and the limit is {}", height, width, most_pixels);
  }
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load_from_memory(data, size, &width, &height, &stored_channels, 3), stbi_image_free);
  if (!pixels) {
    const char* reason = stbi_failure_reason();
    fail(Code::invalid_input, "the image cannot be decoded, and may be cut off: {}",
         reason ? reason : "damaged");
  }
  Image image{height, width, 3, {pixels.get(), pixels.get() + int64_t{height} * width * 3}};
  if (channels == 1) make_grey(image);
  const size_t orientation = orientation_of(bytes);
  if (orientation >= 2 && orientation <= 8) return upright(image, orientation);
  return image;
}

}  // namespace sprat::data
