// Foretells how often noise will change a classifier's top class on inputs that are not among the samples.
//
// A few dozen samples hold one such change or none, by luck. But each shows how large the noise is, and how
// far the best class leads. A change needs a lead that is smaller than the noise, and small leads are spread
// about evenly, so their density can be read from many more samples than ever change.
#pragma once

#include "accuracy/agreement.h"

namespace sprat::quantizer {

// The standard errors that a one-sided 95% interval reaches.
inline constexpr double caution = 1.645;

struct Forecast {
  double likely = 1;    // The share of inputs that keep their class.
  double cautious = 1;  // The lower end of its one-sided 95% interval.
};

// The float model's leads, on all samples.
class Margins {
 public:
  void add(const ScoreRows& scores);
  bool is_full() const;

  // Whether the best score stands further above the rest than the largest of so many plain numbers would.
  bool has_clear_leaders() const;
  // `noises` come from `add_noises`, on so many samples.
  Forecast forecast(const std::vector<double>& noises, size_t samples) const;

 private:
  std::vector<double> leads_;
  double prominence_ = 0;  // The sum over the leads.
};

// For some of the rows, how far a variant moves the best class's lead over its nearest rivals. Rivals whose
// score is below `least` are not looked at.
void add_noises(const ScoreRows& expected, const ScoreRows& found, float least, std::vector<double>& noises);

}  // namespace sprat::quantizer
