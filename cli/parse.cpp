#include "parse.h"

#include <algorithm>

namespace sprat::cli {

std::optional<Shape> parse_shape(std::string_view text) {
  const auto dims = parse_integers(text, 'x');
  if (!dims || dims->size() > Shape::max_rank || *std::min_element(dims->begin(), dims->end()) < 0) return {};
  return Shape(*dims);
}

std::optional<measure::ShapeChoice> parse_shape_choice(std::string_view text) {
  const std::vector<std::string> axes = data::split(text, 'x');
  if (axes.size() > Shape::max_rank) return {};
  measure::ShapeChoice choice;
  std::vector<int64_t> largest;
  for (const std::string& axis : axes) {
    const size_t dots = axis.find("..");
    const auto start = parse_integers(axis.substr(0, dots));
    if (!start || start->size() != 1 || start->front() < 0) return {};
    const int64_t first = start->front();
    largest.push_back(first);
    if (dots == std::string::npos) continue;
    const auto end = parse_integers(axis.substr(dots + 2), ':');
    if (!end || end->size() > 2 || end->front() < first || end->front() == INT64_MAX) return {};
    const int64_t step = end->size() == 2 ? end->back() : 1;
    if (step < 1) return {};
    const int64_t steps = (end->front() - first) / step;
    largest.back() += steps * step;
    choice.ranges.push_back({static_cast<int>(largest.size()) - 1, first, step, steps + 1});
  }
  choice.shape = Shape(largest);
  return choice;
}

std::optional<size_t> parse_bytes(std::string_view text) {
  const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const std::string_view unit = text.substr(digits);
  const size_t letter = unit.empty() ? 0 : std::string_view("KMGT").find(unit[0]) + 1;
  if (!unit.empty() && (letter == 0 || (unit.size() > 1 && unit.substr(1) != "iB"))) return {};
  const auto numbers = parse_integers(text.substr(0, digits));
  if (!numbers || static_cast<uint64_t>(numbers->at(0)) > SIZE_MAX >> (10 * letter)) return {};
  return static_cast<size_t>(numbers->at(0)) << (10 * letter);
}

Assignment parse_assignment(std::string_view text) {
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos) return {{}, std::string(text)};
  return {std::string(text.substr(0, equals)), std::string(text.substr(equals + 1))};
}

}  // namespace sprat::cli
