#include "data/labels.h"

#include <algorithm>
#include <cmath>

#include "base/failure.h"
#include "sprat/measure/closeness.h"

namespace sprat::data {
namespace {

std::vector<double> as_doubles(const Tensor& tensor) {
  const Tensor wide = unwrap(tensor.to(DType::float64));
  return {wide.values<double>().begin(), wide.values<double>().end()};
}

Applied function_for(OutputActivation activation, bool are_reals, size_t classes) {
  if (activation == OutputActivation::log_softmax || activation == OutputActivation::log_sigmoid)
    return Applied::exp;
  if (activation != OutputActivation::none || !are_reals) return Applied::none;
  // The softmax of one logit is always 1.
  return classes == 1 ? Applied::sigmoid : Applied::softmax;
}

std::vector<double> probabilities_of(std::vector<double> values, Applied applied) {
  const double largest = std::ranges::max(values);
  double sum = 0;
  for (double& value : values) {
    if (applied == Applied::softmax) sum += value = value == largest ? 1 : std::exp(value - largest);
    if (applied == Applied::sigmoid) value = 1 / (1 + std::exp(-value));
    if (applied == Applied::exp) value = std::exp(value);
  }
  for (double& value : values)
    value = std::clamp(applied == Applied::softmax ? value / sum : value, 0.0, 1.0);
  return values;
}

std::string explanation(const Ranking& ranking) {
  if (ranking.applied == Applied::softmax) return "the model gives logits, so softmax was applied";
  if (ranking.applied == Applied::sigmoid) return "the model gives one logit, so sigmoid was applied";
  if (ranking.activation == OutputActivation::none)
    return "the model gives integers with no scale, so they are shown as they are";
  return fmt::format(
      "the model ends in a {}, so {}", name_of(ranking.activation),
      ranking.applied == Applied::exp ? "exp was applied" : "its scores are shown as they are");
}

}  // namespace

const char* name_of(Applied applied) {
  constexpr const char* names[] = {"none", "softmax", "sigmoid", "exp"};
  return names[static_cast<size_t>(applied)];
}

Ranking rank_classes(const Tensor& stored, const TensorInfo& info, const OutputScores& scores,
                     const std::vector<std::string>& labels, size_t count) {
  const Tensor reals = unwrap(measure::real_values(stored, info.quantization));
  const std::vector<double> values = as_doubles(reals);
  if (std::ranges::any_of(values, [](double value) { return std::isnan(value); }))
    fail(Code::invalid_input, "the scores hold NaN, so the classes cannot be ranked");

  Ranking ranking = {scores.activation,
                     function_for(scores.activation, is_float(reals.dtype()), labels.size())};
  std::vector<double> probabilities;
  if (scores.activation != OutputActivation::none) {
    std::vector<double> shares = as_doubles(stored);
    for (double& share : shares) share = (share - scores.zero) / (scores.one - scores.zero);
    probabilities = probabilities_of(std::move(shares), ranking.applied);
  } else if (ranking.applied != Applied::none) {
    probabilities = probabilities_of(values, ranking.applied);
  }
  const ExactValues exact(reals);
  for (size_t i = 0; i < exact.size(); ++i) {
    ranking.top.push_back({i, labels[i], exact[i]});
    if (!probabilities.empty()) ranking.top.back().probability = probabilities[i];
  }
  std::ranges::stable_sort(ranking.top, std::greater(), &RankedClass::score);
  ranking.top.resize(std::min(count, ranking.top.size()));
  return ranking;
}

std::string to_text(const Ranking& ranking) {
  std::string text;
  for (const RankedClass& ranked : ranking.top) {
    const std::string figure =
        ranked.probability ? fmt::format("{:.1f}%", 100 * *ranked.probability) : number_text(ranked.score);
    text += fmt::format("  {:>6}  {} ({})\n", figure, ranked.label, ranked.index);
  }
  return fmt::format("{}  {}\n", text, explanation(ranking));
}

}  // namespace sprat::data
