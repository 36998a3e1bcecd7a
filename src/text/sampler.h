#pragma once

#include <random>

#include "sprat/text/generator.h"

namespace sprat::text {

// Chooses the next token. Only its first choice allocates.
class Sampler {
 public:
  // Fails if an option is out of range.
  explicit Sampler(const Sampling& options);
  // `text` is all that comes before the token.
  Token choose(std::span<const float> logits, std::span<const Token> text = {});

 private:
  struct Candidate {
    float weight;
    Token token;
  };

  std::span<const float> penalized(std::span<const float> logits, std::span<const Token> text);
  double weigh(std::span<const float> logits, float highest);
  double gather(float least);

  Sampling options_;
  std::mt19937_64 random_;
  std::vector<Candidate> candidates_;
  std::vector<float> penalized_;
  std::vector<float> weights_;  // By token. The likeliest has 1.
};

}  // namespace sprat::text
