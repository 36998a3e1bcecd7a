#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <utility>

namespace sprat {

// Hands out offsets in an arena that does not exist yet, in the order of execution. Each block takes the
// smallest gap that holds it, which tends to be one that is still in cache. Offsets are multiples of 64.
class ArenaLayout {
 public:
  size_t take(size_t bytes);
  void give_back(size_t offset, size_t bytes);
  size_t bytes() const { return end_; }

 private:
  void add_gap(size_t offset, size_t bytes);
  void remove_gap(size_t offset, size_t bytes);

  std::map<size_t, size_t> gaps_;                // Offset to size.
  std::set<std::pair<size_t, size_t>> by_size_;  // Size and offset.
  size_t end_ = 0;
};

constexpr size_t in_cache_lines(size_t bytes) { return (bytes + 63) / 64 * 64; }

}  // namespace sprat
