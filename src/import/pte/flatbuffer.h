// Safe access to FlatBuffers: nothing is read before it is verified, and an absent field reads as empty.
#pragma once

#include <flatbuffers/flatbuffers.h>

#include <string_view>

#include "base/bytes.h"
#include "base/failure.h"

namespace sprat::pte {

// The root table, or null if the bytes do not verify as one. They must be aligned to 8 and outlive the
// result.
template <class Table>
const Table* verified_root(const Bytes& bytes) {
  // The verifier takes less than 2 GB. Anything beyond that is segment data, which it does not visit.
  const size_t size = std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  // A table takes 4 bytes and an offset to it 4 more, so only a file that visits tables twice has more.
  const auto max_tables = static_cast<flatbuffers::uoffset_t>(size / 8);
  const auto* start = reinterpret_cast<const uint8_t*>(bytes.data());
  constexpr flatbuffers::uoffset_t max_depth = 16;
  flatbuffers::Verifier verifier(start, size, max_depth, max_tables);
  return size >= 12 && verifier.VerifyBuffer<Table>(nullptr) ? flatbuffers::GetRoot<Table>(start) : nullptr;
}

template <class T>
size_t count_of(const flatbuffers::Vector<T>* vector) {
  return vector == nullptr ? 0 : vector->size();
}

// A vector's elements, for a range-based loop.
template <class T>
class Each {
 public:
  explicit Each(const flatbuffers::Vector<T>* vector) : vector_(vector) {}
  auto begin() const { return vector_ == nullptr ? Iterator() : vector_->begin(); }
  auto end() const { return vector_ == nullptr ? Iterator() : vector_->end(); }

 private:
  using Iterator = typename flatbuffers::Vector<T>::const_iterator;
  const flatbuffers::Vector<T>* vector_;
};

template <class T>
auto element(const flatbuffers::Vector<T>* vector, uint64_t index, std::string_view what) {
  require(index < count_of(vector), "{} {} does not exist; there are {}", what, index, count_of(vector));
  return vector->Get(static_cast<flatbuffers::uoffset_t>(index));
}

// A union's or a field's table, which the verifier allows to be absent.
template <class Table>
const Table& present(const void* table, std::string_view what) {
  require(table != nullptr, "{} is missing", what);
  return *static_cast<const Table*>(table);
}

inline std::string_view text_of(const flatbuffers::String* string) {
  return string == nullptr ? std::string_view() : std::string_view(string->c_str(), string->size());
}

// A vector's elements as a part of the bytes that hold it.
template <class T>
Bytes bytes_of(const flatbuffers::Vector<T>* vector, const Bytes& whole) {
  if (vector == nullptr) return {};
  const auto offset = reinterpret_cast<const std::byte*>(vector->Data()) - whole.data();
  return whole.slice(static_cast<uint64_t>(offset), uint64_t{vector->size()} * sizeof(T), "a vector");
}

template <class T>
Shape shape_of(const flatbuffers::Vector<T>* vector) {
  if (count_of(vector) > Shape::max_rank) {
    fail(Code::limit_exceeded, "a tensor has {} dimensions, and sprat's limit is {}", count_of(vector),
         Shape::max_rank);
  }
  Shape shape;
  for (const T dim : Each(vector)) shape.push_back(dim);
  return shape;
}

}  // namespace sprat::pte
