#include "spelling.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace sprat::cli {
namespace {

size_t edit_distance(const std::string& a, const std::string& b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      diagonal =
          std::exchange(row[j + 1], std::min({row[j] + 1, row[j + 1] + 1, diagonal + (letter != b[j])}));
    }
  }
  return row.back();
}

}  // namespace

std::optional<std::string> likeliest_meaning(const std::string& typed,
                                             const std::vector<std::string>& known) {
  constexpr size_t most_slips = 2, shortest_beginning = 4;
  std::optional<std::string> best;
  size_t least = SIZE_MAX;
  for (const std::string& word : known) {
    const size_t distance = edit_distance(typed, word);
    const bool begins = typed.size() >= shortest_beginning && word.starts_with(typed);
    if (distance >= least || (distance > most_slips && !begins)) continue;
    least = distance;
    best = word;
  }
  return best;
}

}  // namespace sprat::cli
