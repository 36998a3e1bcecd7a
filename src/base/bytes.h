#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

namespace sprat {

// Read-only bytes that keep their owner alive: a part of a mapped file or of a heap block. Cheap to copy.
class Bytes {
 public:
  Bytes() = default;
  Bytes(const void* data, size_t size, std::shared_ptr<const void> owner, bool mapped = false)
      : data_(static_cast<const std::byte*>(data)), size_(size), owner_(std::move(owner)), mapped_(mapped) {}

  // A copy, aligned to 64 bytes.
  static Bytes copy_of(const void* data, size_t size);
  // These map the file where they can. The result is aligned to 16 bytes at least.
  static Bytes from_file(const std::filesystem::path& path);
  static Bytes from_descriptor(int descriptor, uint64_t offset, uint64_t length);

  const std::byte* data() const { return data_; }
  size_t size() const { return size_; }
  bool mapped() const { return mapped_; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data_), size_}; }

  // Fails, saying that `what` lies past the end and the file may be cut off, unless the range is inside.
  Bytes slice(uint64_t offset, uint64_t size, std::string_view what) const;
  // These bytes if they are so aligned, else a copy.
  Bytes aligned(size_t alignment) const;

  template <class T>
  T read(uint64_t offset, std::string_view what) const {
    T value;
    std::memcpy(&value, slice(offset, sizeof(T), what).data(), sizeof(T));
    return value;
  }

  // Only for bytes aligned to T.
  template <class T>
  std::span<const T> as() const {
    return {reinterpret_cast<const T*>(data_), size_ / sizeof(T)};
  }

  // Gives a mapped file's pages back to the system. They are read again if touched.
  void release_pages() const;

 private:
  const std::byte* data_ = nullptr;
  size_t size_ = 0;
  std::shared_ptr<const void> owner_;
  bool mapped_ = false;
};

// Writable memory, zeroed and aligned to 64 bytes. Copies share it.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t size);

  std::byte* data() const { return block_.get(); }
  size_t size() const { return size_; }
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(block_.get());
  }
  const std::shared_ptr<std::byte>& owner() const { return block_; }
  operator Bytes() const { return {block_.get(), size_, block_}; }

 private:
  std::shared_ptr<std::byte> block_;
  size_t size_ = 0;
};

}  // namespace sprat
