#pragma once

#include <random>

#include "sprat/measure/subject.h"

namespace sprat::measure {

bool uses_bundled_inputs(const Subject& subject);

// Makes up inputs, as `seeded_inputs` describes them.
class Seeder {
 public:
  explicit Seeder(Subject& subject);

  const std::vector<Tensor>& first() const { return first_; }
  // Other values of the same kinds, in the shapes that the subject has chosen now. Does not run the model.
  std::vector<Tensor> next();

 private:
  // The integers that an input is drawn from.
  struct Integers {
    int64_t first = 1;
    int64_t count = 1;
  };

  std::vector<Shape> shapes() const;
  Tensor draw(size_t input, const Shape& shape);
  void choose_indices();

  Subject& subject_;
  std::mt19937 random_{0};
  std::vector<Integers> integers_;
  std::vector<Tensor> first_;
};

}  // namespace sprat::measure
