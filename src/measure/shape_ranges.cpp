#include "measure/shape_ranges.h"

#include <algorithm>
#include <map>
#include <random>
#include <set>
#include <utility>

#include "base/failure.h"

namespace sprat::measure {

bool has_ranges(const Subject& subject) {
  return std::ranges::any_of(subject.options().shapes,
                             [](const ShapeChoice& choice) { return !choice.ranges.empty(); });
}

std::vector<std::vector<ShapeChoice>> draw_shapes(const Subject& subject, size_t most) {
  // Ranges of equally many sizes share a position, so that a mask of 9..129 follows a cache of 8..128.
  std::map<int64_t, int64_t> positions;
  size_t combinations = 1;
  for (const ShapeChoice& choice : subject.options().shapes) {
    for (const SizeRange& range : choice.ranges) {
      if (range.count < 1 || range.axis < 0 || range.axis >= choice.shape.rank())
        fail(Code::invalid_option, "the shape {} has a range that is empty or on no axis", choice.shape);
      if (positions.emplace(range.count, 0).second)
        combinations = std::min(most, combinations * std::min(most, static_cast<size_t>(range.count)));
    }
  }
  std::mt19937_64 random(0);
  std::set<std::map<int64_t, int64_t>> drawn;
  std::vector<std::vector<ShapeChoice>> draws;
  while (draws.size() < combinations) {
    for (auto& [count, position] : positions)
      position = static_cast<int64_t>(random() % static_cast<uint64_t>(count));
    if (!drawn.insert(positions).second) continue;
    for (ShapeChoice& choice : draws.emplace_back(subject.options().shapes)) {
      for (const SizeRange& range : std::exchange(choice.ranges, {}))
        choice.shape[range.axis] = range.first + positions[range.count] * range.step;
    }
  }
  return draws;
}

}  // namespace sprat::measure
