// FlatBuffers read by field number, with every access checked. The schema has over a hundred tables of
// options with a field or two each, so a generated reader would be larger than the importer. Nothing needs to
// be aligned, and an absent table or vector reads as empty.
#pragma once

#include <cstring>
#include <string_view>
#include <vector>

#include "base/failure.h"

namespace sprat::tflite {

// Fails, saying that the file is damaged, unless the range lies inside.
std::string_view bytes_at(std::string_view buffer, uint64_t offset, uint64_t size);

template <class T>
T number_at(std::string_view buffer, uint64_t offset) {
  T number;
  std::memcpy(&number, bytes_at(buffer, offset, sizeof number).data(), sizeof number);
  return number;
}

// A vector of numbers.
template <class T>
struct Numbers {
  std::string_view bytes;

  size_t size() const { return bytes.size() / sizeof(T); }
  T operator[](size_t index) const { return number_at<T>(bytes, index * sizeof(T)); }
  std::vector<T> copy() const {
    std::vector<T> all(size());
    if (!all.empty()) std::memcpy(all.data(), bytes.data(), bytes.size());
    return all;
  }
};

class Table {
 public:
  Table() = default;
  static Table root_of(std::string_view buffer) { return {buffer, 0}; }

  explicit operator bool() const { return !buffer_.empty(); }

  template <class T>
  T number(int field, T fallback = {}) const {
    const uint64_t at = place_of(field);
    return at == 0 ? fallback : number_at<T>(buffer_, at);
  }
  int32_t integer(int field, int32_t fallback = 0) const { return number(field, fallback); }
  // An enum, or the kind of a union.
  int byte(int field) const { return number<uint8_t>(field); }
  bool flag(int field, bool fallback = false) const { return number<uint8_t>(field, fallback ? 1 : 0) != 0; }

  // A string, or a vector of bytes.
  std::string_view text(int field) const { return vector(field, 1); }
  template <class T>
  Numbers<T> numbers(int field) const {
    return {vector(field, sizeof(T))};
  }
  Table table(int field) const;
  // For a vector of tables.
  size_t count(int field) const { return numbers<uint32_t>(field).size(); }
  Table element(int field, size_t index) const;

 private:
  // The table that the offset at `pointer` leads to.
  Table(std::string_view buffer, uint64_t pointer);
  uint64_t place_of(int field) const;
  std::string_view vector(int field, size_t element_size) const;

  std::string_view buffer_;
  uint64_t start_ = 0;
  std::string_view places_;  // Of each field, from the start.
};

// An integer or a boolean in a custom operator's options, which are a FlexBuffers map.
int64_t integer_in_map(std::string_view map, std::string_view key);

}  // namespace sprat::tflite
