#pragma once

#include <random>

#include "sprat/text/generator.h"

namespace sprat::text {

// Chooses the next token. Only its first choice allocates.
class Sampler {
 public:
  // Fails if an option is out of range.
  explicit Sampler(const Sampling& options);
  Token choose(std::span<const float> logits);

 private:
  struct Candidate {
    float weight;
    Token token;
  };

  Sampling options_;
  std::mt19937_64 random_;
  std::vector<Candidate> candidates_;
};

}  // namespace sprat::text
