#include "plan/select/byte_steps.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/checked.h"
#include "kernels/byte_run.h"

namespace sprat {
namespace {

constexpr int64_t narrowest_step_bytes = 32;

// The time of each kind of entry, and of a step by widening, as measured on a Zen 3.
constexpr double joined_time = 1.65;
constexpr double single_time = 1;
constexpr double split_time = 2;
constexpr double widened_time = 1.28;

// Whether any codes keep within 16 bits the sum of each pair's products, over `count` neighbouring steps.
bool fits_16_bits(const std::byte* steps, int64_t step_bytes, int64_t count) {
  typedef int16_t Weights __attribute__((vector_size(16)));
  typedef uint16_t Pairs __attribute__((vector_size(16)));
  Weights beyond = {};
  for (int64_t at = 0; at < step_bytes; at += sizeof(Pairs)) {
    Weights sum = {};
    Weights positive = {};
    for (int64_t step = 0; step < count; ++step) {
      Pairs pairs;
      std::memcpy(&pairs, steps + step * step_bytes + at, sizeof pairs);
      const Weights first = __builtin_bit_cast(Weights, pairs << 8) >> 8;
      const Weights second = __builtin_bit_cast(Weights, pairs) >> 8;
      sum += first + second;
      positive += (first & (first > 0)) + (second & (second > 0));
    }
    beyond |= (positive > 128) | (positive - sum > 128);
  }
  uint64_t halves[2];
  std::memcpy(halves, &beyond, sizeof halves);
  return (halves[0] | halves[1]) == 0;
}

// A run's weights in their own order, and the numbers of its steps by kind.
struct SortedSteps {
  std::vector<std::byte> weights;
  std::vector<int64_t> joined;
  std::vector<int64_t> single;
  std::vector<int64_t> split;
};

SortedSteps sort_steps(int64_t width, WeightRows rows, int64_t inputs) {
  const int64_t steps = ceil_div(inputs, 4);
  const int64_t step_bytes = 4 * width;
  SortedSteps sorted = {std::vector<std::byte>(steps * step_bytes)};
  pack_run(sorted.weights.data(), width, rows, inputs, 4);
  for (int64_t step = 0; step < steps; ++step) {
    const std::byte* weights = &sorted.weights[step * step_bytes];
    if (step + 1 < steps && fits_16_bits(weights, step_bytes, 2)) {
      sorted.joined.push_back(step++);
    } else {
      (fits_16_bits(weights, step_bytes, 1) ? sorted.single : sorted.split).push_back(step);
    }
  }
  return sorted;
}

}  // namespace

int64_t byte_steps_for(int64_t inputs) {
  const int64_t steps = ceil_div(inputs, 4);
  const int64_t table_bytes = int64_t{sizeof(ByteRun)} + 2 * steps;
  return inputs > UINT16_MAX ? 0 : steps + ceil_div(table_bytes, narrowest_step_bytes);
}

bool suits_byte_multiply(int64_t width, WeightRows rows, int64_t inputs) {
  double gain = 0;
  for (int64_t first = 0; first < rows.count; first += 8 * width) {
    const WeightRows panel = {rows.first + first * rows.stride, rows.stride,
                              std::min(width, rows.count - first)};
    const SortedSteps sorted = sort_steps(width, panel, inputs);
    gain += static_cast<double>(sorted.joined.size()) * (2 * widened_time - joined_time) +
            static_cast<double>(sorted.single.size()) * (widened_time - single_time) +
            static_cast<double>(sorted.split.size()) * (widened_time - split_time);
  }
  return gain > 0;
}

void pack_byte_run(std::byte* to, int64_t width, WeightRows rows, int64_t inputs) {
  const SortedSteps sorted = sort_steps(width, rows, inputs);
  const ByteRun table = {static_cast<uint16_t>(byte_steps_for(inputs) - ceil_div(inputs, 4)),
                         static_cast<uint16_t>(sorted.joined.size()),
                         static_cast<uint16_t>(sorted.single.size()),
                         static_cast<uint16_t>(sorted.split.size())};
  std::memcpy(to, &table, sizeof table);
  auto* offset = reinterpret_cast<uint16_t*>(to + sizeof table);
  const int64_t step_bytes = 4 * width;
  to += table.own_steps * step_bytes;
  const auto append = [&](const std::vector<int64_t>& steps, int64_t entry_bytes) {
    for (const int64_t step : steps) {
      *offset++ = static_cast<uint16_t>(4 * step);
      to = std::copy_n(&sorted.weights[step * step_bytes], entry_bytes, to);
    }
  };
  append(sorted.joined, 2 * step_bytes);
  append(sorted.single, step_bytes);
  append(sorted.split, step_bytes);
}

}  // namespace sprat
