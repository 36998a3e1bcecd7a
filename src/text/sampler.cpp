#include "text/sampler.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/failure.h"

namespace sprat::text {
namespace {

// Each token goes through all logits a few times, which without vectors would take a tenth of a small model's
// time.
using Floats = float __attribute__((vector_size(16)));
using Integers = int32_t __attribute__((vector_size(16)));
constexpr size_t lanes = 4;

// A million tokens below 2 to this power would together be drawn once in ten million times.
constexpr float negligible_exponent = -43;
constexpr float negligible_weight = 0x1p-43F;

Floats all(float value) { return Floats{value, value, value, value}; }

// Calls visit(first, vector). The last is filled up with minus infinity.
template <class Visit>
void for_vectors(std::span<const float> values, Visit visit) {
  size_t at = 0;
  for (Floats some; at + lanes <= values.size(); at += lanes) {
    std::memcpy(&some, &values[at], sizeof some);
    visit(at, some);
  }
  Floats last = all(-INFINITY);
  for (size_t i = at; i < values.size(); ++i) last[i - at] = values[i];
  if (at < values.size()) visit(at, last);
}

bool any(Integers flags) {
  const auto halves = std::bit_cast<std::array<uint64_t, 2>>(flags);
  return (halves[0] | halves[1]) != 0;
}

// The first of equals.
Token likeliest(std::span<const float> logits) {
  Token best = 0;
  float highest = -INFINITY;
  for_vectors(logits, [&](size_t first, Floats some) {
    if (!any(~(some <= highest))) return;
    for (size_t i = 0; i < lanes; ++i) {
      require(!std::isnan(some[i]), "the model's score for token {} is not a number", first + i);
      if (some[i] > highest) best = static_cast<Token>(first + i);
      highest = std::max<float>(highest, some[i]);
    }
  });
  return best;
}

// 2 to the power of x, for x from -126 to 0, within 3e-6 of the result. The series is Taylor's.
Floats power_of_two(Floats x) {
  constexpr float rounder = 0x1.8p23F;  // Adding it leaves the nearest whole number in the lowest bits.
  const Floats shifted = x + rounder;
  const Floats y = (x - (shifted - rounder)) * 0.693147181F;
  const Floats near = 1 + y * (1 + y * (0.5F + y * (1.0F / 6 + y * (1.0F / 24 + y * (1.0F / 120)))));
  const Integers whole = std::bit_cast<Integers>(shifted) - std::bit_cast<int32_t>(rounder);
  return near * std::bit_cast<Floats>((whole + 127) << 23);
}

}  // namespace

Sampler::Sampler(const Sampling& options)
    : options_(options), random_(options.seed ? *options.seed : std::random_device()()) {
  if (!std::isfinite(options.temperature) || options.temperature < 0)
    fail(Code::invalid_option, "the temperature must be 0 or more, not {}", options.temperature);
  if (std::isnan(options.top_p) || options.top_p <= 0 || options.top_p > 1)
    fail(Code::invalid_option, "top-p must be above 0 and at most 1, not {}", options.top_p);
  if (options.top_k < 0) fail(Code::invalid_option, "top-k must be 0 or more, not {}", options.top_k);
  if (!(options.min_p >= 0 && options.min_p <= 1))
    fail(Code::invalid_option, "min-p must be from 0 to 1, not {}", options.min_p);
  if (!std::isnormal(static_cast<float>(options.repetition_penalty)) || options.repetition_penalty < 0) {
    fail(Code::invalid_option, "the repetition penalty must be above 0, and is 1 for none, not {}",
         options.repetition_penalty);
  }
}

// A token is penalized once, however often it has come.
std::span<const float> Sampler::penalized(std::span<const float> logits, std::span<const Token> text) {
  const auto penalty = static_cast<float>(options_.repetition_penalty);
  penalized_.assign(logits.begin(), logits.end());
  for (const Token token : text) {
    if (static_cast<size_t>(token) < logits.size())
      penalized_[token] = logits[token] < 0 ? logits[token] * penalty : logits[token] / penalty;
  }
  return penalized_;
}

// Returns the sum of the weights.
double Sampler::weigh(std::span<const float> logits, float highest) {
  constexpr size_t block = 256;  // Short sums lose little in floats.
  const auto scale = static_cast<float>(std::clamp<double>(1.442695041 / options_.temperature,
                                                           std::numeric_limits<float>::min(),
                                                           std::numeric_limits<float>::max()));
  const Floats lowest = all(negligible_exponent - 1);
  weights_.resize((logits.size() + lanes - 1) / lanes * lanes);
  double mass = 0;
  for (size_t start = 0; start < logits.size(); start += block) {
    float* to = &weights_[start];
    Floats sums = {};
    for_vectors(logits.subspan(start, std::min(block, logits.size() - start)),
                [&](size_t first, Floats some) {
                  const Floats exponents = (some - highest) * scale;
                  const Floats weights = power_of_two(exponents > lowest ? exponents : lowest);
                  std::memcpy(to + first, &weights, sizeof weights);
                  sums += weights;
                });
    mass += sums[0] + sums[1] + sums[2] + sums[3];
  }
  return mass;
}

// Makes candidates of the tokens with at least this weight, and returns their sum.
double Sampler::gather(float least) {
  candidates_.clear();
  candidates_.reserve(weights_.size());
  double sum = 0;
  for_vectors(weights_, [&](size_t first, Floats some) {
    if (!any(some >= least)) return;
    for (size_t i = 0; i < lanes; ++i) {
      if (some[i] < least) continue;
      candidates_.push_back({some[i], static_cast<Token>(first + i)});
      sum += some[i];
    }
  });
  return sum;
}

Token Sampler::choose(std::span<const float> logits, std::span<const Token> text) {
  if (options_.repetition_penalty != 1) logits = penalized(logits, text);
  const Token best = likeliest(logits);
  if (options_.temperature == 0 || std::isinf(logits[best])) return best;

  // The likeliest few are mostly enough for top-k and top-p, and only those are sorted.
  double mass = weigh(logits, logits[best]);
  const bool narrows = options_.top_k != 0 || options_.top_p < 1;
  for (float least = narrows ? 0x1p-7F : negligible_weight;; least /= 16) {
    const double sum = gather(least);
    const bool enough =
        options_.top_k != 0 ? std::ssize(candidates_) >= options_.top_k : sum >= options_.top_p * mass;
    if (enough || least <= negligible_weight) break;
  }
  const auto likelier = [](const Candidate& a, const Candidate& b) {
    return a.weight != b.weight ? a.weight > b.weight : a.token < b.token;
  };
  const auto total = [&] {
    double sum = 0;
    for (const Candidate& candidate : candidates_) sum += candidate.weight;
    return sum;
  };
  // The first candidate at which the running sum reaches `wanted`.
  const auto reaching = [&](double wanted) {
    size_t index = 0;
    while (index + 1 < candidates_.size() && (wanted -= candidates_[index].weight) > 0) ++index;
    return index;
  };
  if (options_.top_k != 0 && options_.top_k < std::ssize(candidates_)) {
    std::ranges::nth_element(candidates_, candidates_.begin() + options_.top_k, likelier);
    candidates_.resize(options_.top_k);
  }
  if (narrows) std::ranges::sort(candidates_, likelier);
  if (options_.top_k != 0) mass = total();
  if (options_.top_p < 1) candidates_.resize(reaching(options_.top_p * mass) + 1);
  if (options_.min_p > 0)
    std::erase_if(candidates_, [&](const Candidate& each) { return each.weight < options_.min_p; });
  // The standard's distributions differ between libraries, and a seed should mean the same everywhere.
  const double uniform = static_cast<double>(random_() >> 11) * 0x1p-53;
  return candidates_[reaching(uniform * total())].token;
}

}  // namespace sprat::text
