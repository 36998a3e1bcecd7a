#include "base/bytes.h"

#include <cerrno>
#include <cstdlib>
#include <new>
#include <system_error>

#include "base/failure.h"
#include "base/system.h"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#endif

namespace sprat {
namespace {

constexpr size_t cache_line = 64;

[[noreturn]] void fail_with_errno(std::string_view action) {
  const int number = errno;
  fail(number == ENOENT ? Code::not_found : Code::io_error, "cannot {} the file: {}", action,
       std::generic_category().message(number));
}

uint64_t regular_file_size(int descriptor) {
  using enum std::filesystem::file_type;
  const FileStatus status = status_of(descriptor);
  if (status.type == none) fail_with_errno("examine");
  if (status.type == directory) fail(Code::io_error, "this is a folder, not a file");
  if (status.type != regular) fail(Code::io_error, "this is a pipe or a device, not a regular file");
  return status.size;
}

}  // namespace

// calloc leaves fresh pages untouched, so memory that is never used is never resident.
Buffer::Buffer(size_t size) : size_(size) {
  void* block = size <= PTRDIFF_MAX - cache_line ? std::calloc(size + cache_line, 1) : nullptr;
  if (block == nullptr) throw std::bad_alloc();
  const std::shared_ptr<void> owner(block, std::free);
  const size_t skip = cache_line - reinterpret_cast<uintptr_t>(block) % cache_line;
#ifdef ASAN_POISON_MEMORY_REGION
  ASAN_POISON_MEMORY_REGION(block, skip);
  ASAN_POISON_MEMORY_REGION(static_cast<std::byte*>(block) + skip + size, cache_line - skip);
#endif
  block_ = std::shared_ptr<std::byte>(owner, static_cast<std::byte*>(block) + skip);
}

Bytes Bytes::copy_of(const void* data, size_t size) {
  const Buffer buffer(size);
  if (size != 0) std::memcpy(buffer.data(), data, size);
  return buffer;
}

Bytes Bytes::from_file(const std::filesystem::path& path) {
  int descriptor = open_descriptor(path);
  if (descriptor < 0) fail_with_errno("open");
  const std::unique_ptr<int, void (*)(int*)> closer(&descriptor,
                                                    [](int* open_file) { close_descriptor(*open_file); });
  return from_descriptor(descriptor, 0, regular_file_size(descriptor));
}

Bytes Bytes::from_descriptor(int descriptor, uint64_t offset, uint64_t length) {
  const uint64_t size = regular_file_size(descriptor);
  if (offset > size || length > size - offset) {
    fail(Code::io_error, "{} bytes at offset {} lie past the end of the file, which has {}", length, offset,
         size);
  }
  if (length == 0) return Buffer(0);
  const auto lead = static_cast<size_t>(offset % mapping_unit());
  if (length > PTRDIFF_MAX - lead)
    fail(Code::limit_exceeded, "the file has {} bytes, and a 32-bit program can open 2 GiB at most", length);
  const std::shared_ptr<void> mapping = map_file(descriptor, offset - lead, lead + length);
  if (!mapping) fail_with_errno("map");
  return Bytes(static_cast<std::byte*>(mapping.get()) + lead, length, mapping, true).aligned(16);
}

Bytes Bytes::slice(uint64_t offset, uint64_t size, std::string_view what) const {
  require(offset <= size_ && size <= size_ - offset,
          "{} needs {} bytes at offset {}, but only {} are there. The file is cut off or damaged; copy or "
          "download it again",
          what, size, offset, size_);
  return {data_ + offset, static_cast<size_t>(size), owner_, mapped_};
}

Bytes Bytes::aligned(size_t alignment) const {
  return reinterpret_cast<uintptr_t>(data_) % alignment == 0 ? *this : copy_of(data_, size_);
}

void Bytes::release_pages() const {
  if (mapped_ && size_ != 0) drop_pages(data_, size_);
}

}  // namespace sprat
