#include "import/lower/resize.h"

#include <algorithm>
#include <cmath>

#include "import/lower/compose.h"

namespace sprat::lower {
namespace {

double weight_at(const Filter& filter, double distance) {
  const double a = filter.cubic_a;
  if (!filter.cubic) return std::max(1 - distance, 0.0);
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? (((distance - 5) * distance + 8) * distance - 4) * a : 0;
}

}  // namespace

Value filter_along(Value x, int64_t axis, int64_t outputs, const Filter& filter,
                   const std::function<double(int64_t)>& centre_of) {
  constexpr double most_weights = 1 << 24;
  Graph& graph = x.graph();
  const auto inputs = static_cast<double>(x.dims()[axis].pinned());
  const double reach = (filter.cubic ? 2 : 1) * filter.stretch;
  const double span = std::min(std::ceil(2 * reach), filter.drops_outside ? inputs : HUGE_VAL);
  require(inputs > 0 && outputs > 0 && span * static_cast<double>(outputs) <= most_weights,
          "axis {} of shape {} cannot be resized to {}", axis, x.dims(), outputs);
  const auto taps = static_cast<int64_t>(span);
  graph.charge_table(static_cast<double>(taps * outputs));
  std::vector<int64_t> positions;
  std::vector<double> weights;
  for (int64_t i = 0; i < outputs; ++i) {
    const double centre = centre_of(i);
    const double first = std::fmax(std::floor(centre - reach) + 1, filter.drops_outside ? 0 : -HUGE_VAL);
    // Spare taps stay under the filter, since even a weight of zero would pass a NaN on.
    const double last = std::fmin(std::floor(centre + reach), inputs - 1);
    double total = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const double at = first + static_cast<double>(tap);
      const bool dropped = filter.drops_outside && at >= inputs;
      positions.push_back(static_cast<int64_t>(std::fmax(std::fmin(at, last), 0)));
      weights.push_back(dropped ? 0 : weight_at(filter, std::fabs(at - centre) / filter.stretch));
      total += weights.back();
    }
    for (double& weight : std::span(weights).last(static_cast<size_t>(taps)))
      weight = total == 0 ? 0 : weight / total;
  }
  const Value seen = ops::gather(x, graph.constant({outputs, taps}, positions), {.axis = axis});
  const Shape broadcast = spliced(filled_shape(x.rank(), 1), axis, axis + 1, {outputs, taps});
  return ops::reduce_axes(Reduce::sum, seen * ops::cast(graph.constant(broadcast, weights), x.dtype()),
                          {axis + 1}, false);
}

}  // namespace sprat::lower
