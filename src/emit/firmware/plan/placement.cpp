#include "emit/firmware/plan/placement.h"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace sprat::firmware {
namespace {

// Places the blocks in this order, each as near as it can be to the bottom of the arena or to `top`. The
// tensors of a chain then take the two ends in turn, and leave the middle in one piece.
int64_t place_in_order(std::vector<Block>& blocks, const std::vector<size_t>& order, int64_t top) {
  std::vector<Block> placed;  // By offset.
  int64_t end = 0;
  for (const size_t index : order) {
    Block& block = blocks[index];
    int64_t best_distance = INT64_MAX;
    const auto consider = [&](int64_t offset, int64_t distance) {
      if (distance >= best_distance) return;
      best_distance = distance;
      block.offset = offset;
    };
    const auto consider_gap = [&](int64_t begin, int64_t limit) {
      if (limit - begin < block.bytes) return;
      consider(begin, begin);
      const int64_t high = std::min(limit, top) - block.bytes;
      if (high >= begin) consider(high, top - high - block.bytes);
    };
    int64_t free = 0;
    for (const Block& other : placed) {
      if (other.last_step < block.first_step || block.last_step < other.first_step) continue;
      consider_gap(free, other.offset);
      free = std::max(free, other.offset + other.bytes);
    }
    consider_gap(free, INT64_MAX);
    placed.insert(std::ranges::upper_bound(placed, block.offset, {}, &Block::offset), block);
    end = std::max(end, block.offset + block.bytes);
  }
  return end;
}

}  // namespace

int64_t place_blocks(std::vector<Block>& blocks, int64_t peak) {
  using Key = int64_t (*)(const Block&);
  // Scratch lives for one step and comes in small pieces, so it is best left to fill the gaps.
  constexpr Key keys[] = {
      [](const Block& block) -> int64_t {
        return block.first_step == block.last_step ? INT32_MAX : block.first_step;
      },
      [](const Block& block) { return -block.bytes; },
      [](const Block& block) { return -block.bytes * (block.last_step - block.first_step + 1); },
  };
  int64_t best = INT64_MAX;
  std::vector<Block> trial = blocks;
  for (const Key key : keys) {
    std::vector<size_t> order(blocks.size());
    std::iota(order.begin(), order.end(), 0);
    const auto rank = [&](size_t i) { return std::tuple(key(trial[i]), -trial[i].bytes, i); };
    std::ranges::sort(order, {}, rank);
    for (const int64_t top : {peak, int64_t{0}}) {
      const int64_t end = place_in_order(trial, order, top);
      if (end >= best) continue;
      best = end;
      blocks = trial;
      if (best <= peak) return best;
    }
  }
  return best;
}

}  // namespace sprat::firmware
