#include "plan/arena.h"

#include "sprat/types.h"

namespace sprat {

void ArenaLayout::add_gap(size_t offset, size_t bytes) {
  if (bytes == 0) return;
  gaps_.emplace(offset, bytes);
  by_size_.emplace(bytes, offset);
}

void ArenaLayout::remove_gap(size_t offset, size_t bytes) {
  gaps_.erase(offset);
  by_size_.erase({bytes, offset});
}

size_t ArenaLayout::take(size_t bytes) {
  if (bytes == 0) return 0;
  bytes = in_cache_lines(bytes);
  if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
    const auto [size, offset] = *fit;
    remove_gap(offset, size);
    add_gap(offset + bytes, size - bytes);
    return offset;
  }
  size_t offset = end_;
  if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == end_) {
    offset = gaps_.rbegin()->first;
    remove_gap(offset, end_ - offset);
  }
  end_ = saturated_size(uint64_t{offset} + bytes);
  return offset;
}

void ArenaLayout::give_back(size_t offset, size_t bytes) {
  if (bytes == 0) return;
  size_t end = offset + in_cache_lines(bytes);
  if (const auto after = gaps_.find(end); after != gaps_.end()) {
    const size_t size = after->second;
    remove_gap(end, size);
    end += size;
  }
  if (auto before = gaps_.lower_bound(offset); before != gaps_.begin()) {
    const auto [start, size] = *--before;
    if (start + size == offset) {
      remove_gap(start, size);
      offset = start;
    }
  }
  add_gap(offset, end - offset);
}

}  // namespace sprat
