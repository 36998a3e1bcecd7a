// Packs blocks with known lifetimes into one arena. Unlike ArenaLayout, which favours the cache, it cares for
// nothing but the arena's size.
#pragma once

#include <cstdint>
#include <vector>

namespace sprat::firmware {

inline constexpr int64_t alignment = 8;

struct Block {
  int64_t bytes = 0;  // A multiple of `alignment`.
  int first_step = 0;
  int last_step = 0;
  int64_t offset = 0;
};

// Sets the offsets and returns the arena's size. `peak` is the most bytes that are alive at once.
int64_t place_blocks(std::vector<Block>& blocks, int64_t peak);

}  // namespace sprat::firmware
