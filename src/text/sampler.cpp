#include "text/sampler.h"

#include <algorithm>
#include <cmath>

#include "base/failure.h"

namespace sprat::text {

Sampler::Sampler(const Sampling& options)
    : options_(options), random_(options.seed ? *options.seed : std::random_device()()) {
  if (!std::isfinite(options.temperature) || options.temperature < 0)
    fail(Code::invalid_option, "the temperature must be 0 or more, not {}", options.temperature);
  if (std::isnan(options.top_p) || options.top_p <= 0 || options.top_p > 1)
    fail(Code::invalid_option, "top-p must be above 0 and at most 1, not {}", options.top_p);
  if (options.top_k < 0) fail(Code::invalid_option, "top-k must be 0 or more, not {}", options.top_k);
}

Token Sampler::choose(std::span<const float> logits) {
  Token best = 0;
  float highest = -INFINITY;
  for (Token token = 0; token < std::ssize(logits); ++token) {
    if (logits[token] <= highest) continue;
    require(!std::isnan(logits[token]), "the model's score for token {} is not a number", token);
    highest = logits[best = token];
  }
  if (options_.temperature == 0 || std::isinf(highest)) return best;

  // A million tokens below this would together be drawn once in ten million times.
  constexpr double negligible = -30;
  candidates_.clear();
  candidates_.reserve(logits.size());
  for (Token token = 0; token < std::ssize(logits); ++token) {
    const double exponent = (logits[token] - highest) / options_.temperature;
    if (exponent > negligible) candidates_.push_back({std::exp(static_cast<float>(exponent)), token});
  }
  const auto likelier = [](const Candidate& a, const Candidate& b) {
    return a.weight != b.weight ? a.weight > b.weight : a.token < b.token;
  };
  const auto total = [&] {
    double sum = 0;
    for (const Candidate& candidate : candidates_) sum += candidate.weight;
    return sum;
  };
  // The first candidate at which the running sum reaches `mass`.
  const auto reaching = [&](double mass) {
    size_t index = 0;
    while (index + 1 < candidates_.size() && (mass -= candidates_[index].weight) > 0) ++index;
    return index;
  };
  if (options_.top_k != 0 && options_.top_k < std::ssize(candidates_)) {
    std::ranges::partial_sort(candidates_, candidates_.begin() + options_.top_k, likelier);
    candidates_.resize(options_.top_k);
  }
  if (options_.top_p < 1) {
    const double mass = total();
    // These cannot fill the tail even together, so they need no sorting.
    const double slight = (1 - options_.top_p) * mass / static_cast<double>(candidates_.size());
    std::erase_if(candidates_,
                  [&](const Candidate& each) { return each.weight < slight && each.token != best; });
    std::ranges::sort(candidates_, likelier);
    candidates_.resize(reaching(options_.top_p * mass) + 1);
  }
  // The standard's distributions differ between libraries, and a seed should mean the same everywhere.
  const double uniform = static_cast<double>(random_() >> 11) * 0x1p-53;
  return candidates_[reaching(uniform * total())].token;
}

}  // namespace sprat::text
