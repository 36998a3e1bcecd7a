#include "quantize/tradeoff.h"

#include <algorithm>
#include <cmath>

namespace sprat::quantizer {
namespace {

constexpr size_t longest_run = 8;
// Shares of the float model's time. The estimate cannot tell smaller differences.
constexpr double least_gain = 0.001;
constexpr double clear_gain = 0.1;

// Turns the int8 layers at the positions from `first` up to `end` in the network's list to float.
struct Move {
  size_t first = 0;
  size_t end = 0;
  double time = 0;   // That it adds.
  double worth = 0;  // The squared error that it removes, for that time.
};

class Descent {
 public:
  Descent(const Network& network, const CostModel& costs, const Sensitivities* sensitivities, Tradeoff start)
      : current(std::move(start)),
        network_(network),
        costs_(costs),
        sensitivities_(sensitivities),
        quickest_(network.layers.size()),
        worthiest_(network.layers.size()) {
    rate_moves(0, network.layers.size());
  }

  void drop_slower_layers() {
    while (const std::optional<Move> move = best(quickest_, [](const Move& each) { return -each.time; })) {
      if (move->time > -least_gain) return;
      for (const size_t layer : layers_of(*move)) {
        if (current.choice.layers.contains(layer)) current.slower.insert(layer);
      }
      make(*move);
    }
  }

  // False once only one layer is left.
  bool drop_worst_layers() {
    const std::optional<Move> move = best(worthiest_, [](const Move& each) { return each.worth; });
    if (move) make(*move);
    return move.has_value();
  }

  Tradeoff current;

 private:
  using Moves = std::vector<std::optional<Move>>;  // By their first position.

  std::span<const size_t> layers_of(const Move& move) const {
    return std::span(network_.layers).subspan(move.first, move.end - move.first);
  }

  // A move's figures are renewed only when one nearby is made, so the best is rated again before it is
  // trusted.
  std::optional<Move> best(const Moves& moves, double (*merit)(const Move&)) {
    const auto merit_of = [&](const std::optional<Move>& move) { return move ? merit(*move) : -HUGE_VAL; };
    for (std::set<size_t> renewed;;) {
      const std::optional<Move> move = *std::ranges::max_element(moves, {}, merit_of);
      if (!move || !renewed.insert(move->first).second) return move;
      rate_moves(move->first, move->first + 1);
    }
  }

  void make(const Move& move) {
    for (const size_t layer : layers_of(move)) current.choice.layers.erase(layer);
    current.cost = costs_.of(uses_of(network_, current.choice));
    rate_moves(move.first - std::min(move.first, 2 * longest_run),
               std::min(move.end + longest_run, network_.layers.size()));
  }

  void rate_moves(size_t from, size_t to) {
    const auto error_of = [&](const SiteUses& uses) {
      return sensitivities_ == nullptr ? 0 : sensitivities_->squared_error(uses);
    };
    const double error = error_of(uses_of(network_, current.choice));
    for (size_t first = from; first < to; ++first) {
      quickest_[first] = worthiest_[first] = std::nullopt;
      if (!current.choice.layers.contains(network_.layers[first])) continue;
      Choice trial = current.choice;
      for (size_t last = first; last < std::min(first + longest_run, network_.layers.size()); ++last) {
        if (trial.layers.erase(network_.layers[last]) == 0) continue;
        if (trial.layers.empty()) break;
        const SiteUses uses = uses_of(network_, trial);
        Move move = {first, last + 1, costs_.of(uses).mean() - current.cost.mean()};
        // Where time is no guide, fewer float layers make a smaller file.
        const auto layers = static_cast<double>(current.choice.layers.size() - trial.layers.size());
        move.worth = (error - error_of(uses)) /
                     ((costs_.is_for_size() ? 0 : std::max(move.time, 0.0)) + least_gain * layers);
        if (!quickest_[first] || move.time < quickest_[first]->time) quickest_[first] = move;
        if (!worthiest_[first] || move.worth > worthiest_[first]->worth) worthiest_[first] = move;
      }
    }
  }

  const Network& network_;
  const CostModel& costs_;
  const Sensitivities* sensitivities_;
  Moves quickest_;
  Moves worthiest_;
};

}  // namespace

Tradeoff fastest_choice(const Network& network, const CostModel& costs, const Choice& all) {
  Tradeoff whole = {all, {}, costs.of(uses_of(network, all))};
  if (costs.is_for_size() || all.integers_only) return whole;
  Descent descent(network, costs, nullptr, whole);
  descent.drop_slower_layers();
  // A model that is int8 throughout is smaller, suits firmware, and gives the same bits everywhere.
  const double gain = whole.cost.mean() - descent.current.cost.mean();
  const bool is_clear = gain > clear_gain * whole.cost.mean() || whole.cost.mean() > 1;
  return is_clear && descent.current.cost.mean() < 1 ? descent.current : whole;
}

std::vector<Tradeoff> tradeoffs_from(const Tradeoff& first, const Network& network, const CostModel& costs,
                                     const Sensitivities& sensitivities) {
  const bool gains = first.cost.mean() < 1 && !costs.is_for_size() && !first.choice.integers_only;
  const auto keeps_gaining = [&](const Cost& cost) {
    return (first.cost.shares[0] >= 1 || cost.shares[0] < 1) &&
           (first.cost.shares[1] >= 1 || cost.shares[1] < 1);
  };
  std::vector<Tradeoff> all = {first};
  for (Descent descent(network, costs, &sensitivities, first); descent.drop_worst_layers();) {
    if (gains) descent.drop_slower_layers();
    if (!gains || keeps_gaining(descent.current.cost)) all.push_back(descent.current);
  }
  return all;
}

}  // namespace sprat::quantizer
