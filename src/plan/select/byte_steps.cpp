#include "plan/select/byte_steps.h"

#include <cstring>
#include <vector>

#include "base/checked.h"

namespace sprat {
namespace {

constexpr int64_t narrowest_step_bytes = 32;

// Whether 255 times the sum of some pair of weights is beyond 16 bits.
bool can_saturate(const std::byte* step, int64_t bytes) {
  typedef int16_t Pairs __attribute__((vector_size(16)));
  typedef uint16_t Bits __attribute__((vector_size(16)));
  Pairs beyond = {};
  for (int64_t at = 0; at < bytes; at += sizeof(Pairs)) {
    Bits pairs;
    std::memcpy(&pairs, step + at, sizeof pairs);
    const Pairs sums = (__builtin_bit_cast(Pairs, pairs << 8) >> 8) + (__builtin_bit_cast(Pairs, pairs) >> 8);
    beyond |= (sums > 128) | (sums < -128);
  }
  uint64_t halves[2];
  std::memcpy(halves, &beyond, sizeof halves);
  return (halves[0] | halves[1]) != 0;
}

}  // namespace

int64_t byte_steps_for(int64_t inputs) {
  const int64_t steps = ceil_div(inputs, 4);
  return inputs > UINT16_MAX ? 0 : steps + ceil_div(2 * (2 + steps), narrowest_step_bytes);
}

double pack_byte_run(std::byte* to, int64_t width, WeightRows rows, int64_t inputs) {
  const int64_t steps = ceil_div(inputs, 4);
  const int64_t step_bytes = 4 * width;
  std::vector<std::byte> in_order(steps * step_bytes);
  pack_run(in_order.data(), width, rows, inputs, 4);

  auto* table = reinterpret_cast<uint16_t*>(to);
  std::byte* sorted = to + (byte_steps_for(inputs) - steps) * step_bytes;
  int64_t once = 0;
  int64_t twice = 0;
  for (int64_t step = 0; step < steps; ++step) {
    const std::byte* weights = &in_order[step * step_bytes];
    const int64_t place = can_saturate(weights, step_bytes) ? steps - ++twice : once++;
    table[2 + place] = static_cast<uint16_t>(4 * step);
    std::memcpy(sorted + place * step_bytes, weights, step_bytes);
  }
  table[0] = static_cast<uint16_t>(once);
  table[1] = static_cast<uint16_t>(steps);
  return static_cast<double>(twice) / static_cast<double>(steps);
}

}  // namespace sprat
