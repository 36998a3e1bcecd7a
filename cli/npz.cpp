// An .npz is a zip archive of .npy files, stored or deflated.
#define ZLIB_CONST
#include <zlib.h>

#include <cstring>

#include "failure.h"
#include "npy.h"

namespace sprat::cli {
namespace {

[[noreturn]] void damaged() { stop(Code::invalid_input, "the .npz archive is cut off or damaged"); }

std::string_view part(std::string_view bytes, size_t offset, size_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) damaged();
  return bytes.substr(offset, size);
}

size_t number(std::string_view bytes, size_t offset, size_t size) {
  uint32_t value = 0;
  std::memcpy(&value, part(bytes, offset, size).data(), size);
  return value;
}

std::string inflated(std::string_view packed, size_t size) {
  constexpr size_t best_ratio = 1032;
  if (size / best_ratio > packed.size()) damaged();
  std::string contents(size, '\0');
  z_stream stream{};
  stream.next_in = reinterpret_cast<const Bytef*>(packed.data());
  stream.avail_in = static_cast<uInt>(packed.size());
  stream.next_out = reinterpret_cast<Bytef*>(contents.data());
  stream.avail_out = static_cast<uInt>(size);
  const bool whole = inflateInit2(&stream, -MAX_WBITS) == Z_OK && inflate(&stream, Z_FINISH) == Z_STREAM_END;
  inflateEnd(&stream);
  if (!whole) damaged();
  return contents;
}

// `entry` is a record of the central directory.
std::string contents_of(std::string_view archive, std::string_view entry) {
  const size_t method = number(entry, 10, 2), checksum = number(entry, 16, 4);
  const size_t packed_size = number(entry, 20, 4), size = number(entry, 24, 4), header = number(entry, 42, 4);
  if (size == UINT32_MAX || header == UINT32_MAX) {
    stop(Code::unsupported, "archives beyond 2 GiB are not read; save each array as .npy");
  }
  const size_t start = header + 30 + number(archive, header + 26, 2) + number(archive, header + 28, 2);
  const std::string_view packed = part(archive, start, packed_size);
  std::string contents = method == Z_DEFLATED ? inflated(packed, size) : std::string(packed);
  if (crc32_z(0, reinterpret_cast<const Bytef*>(contents.data()), contents.size()) != checksum) damaged();
  return contents;
}

}  // namespace

bool is_npz(std::string_view bytes) { return bytes.starts_with("PK\3\4"); }

std::vector<NamedArray> decode_npz(std::string_view bytes) {
  const size_t end = bytes.rfind("PK\5\6");
  if (end == std::string_view::npos) damaged();
  std::vector<NamedArray> arrays;
  size_t at = number(bytes, end + 16, 4);
  for (size_t remaining = number(bytes, end + 10, 2); remaining > 0; --remaining) {
    constexpr size_t record_size = 46;
    const std::string_view entry = part(bytes, at, record_size);
    if (!entry.starts_with("PK\1\2")) damaged();
    const std::string_view name = part(bytes, at + record_size, number(entry, 28, 2));
    at += record_size + name.size() + number(entry, 30, 2) + number(entry, 32, 2);
    if (!name.ends_with(".npy")) continue;
    arrays.push_back({std::string(name.substr(0, name.size() - 4)),
                      naming(name, [&] { return decode_npy(contents_of(bytes, entry)); })});
  }
  if (arrays.empty()) {
    stop(Code::invalid_input,
         "this zip archive holds no NumPy arrays. If torch.save wrote it, use "
         "np.save(path, tensor.numpy()) instead");
  }
  return arrays;
}

}  // namespace sprat::cli
