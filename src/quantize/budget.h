// How much accuracy may be lost: what the options ask, and the defaults for what they leave open.
#pragma once

#include "quantize/judge.h"

namespace sprat::quantizer {

class Budget {
 public:
  // `first` is any variant's accuracy, which shows what kinds of output there are.
  Budget(const QuantizeOptions& options, const Judge& judge, const Accuracy& first);

  // Whether it should hold on other inputs. This changes smoothly with the noise.
  bool is_promised(const Accuracy& accuracy) const;
  // That, and it also holds on the samples, where a near tie can go either way.
  bool is_met(const Accuracy& accuracy) const;
  // Drops a default that rests on a guess at what the outputs are, and holds those to their SNR. Returns a
  // warning that says so, or nothing if there is no such default.
  std::string doubt_kinds();
  // What is asked and what was found, for an error message.
  std::string shortfall(const Accuracy& accuracy) const;

  std::optional<double> min_agreement;
  std::optional<double> min_snr_db;
  Likeness min_likeness;

 private:
  double default_snr_db_;
  bool classes_are_guessed_;
  std::vector<const Measure*> guessed_measures_;
  // The outputs that another figure stands for, whose SNR does not count.
  std::set<size_t> scores_;
  std::set<size_t> measured_;
  bool has_other_outputs_ = false;  // Than class scores.

  std::optional<Snr> judged_snr(const Accuracy& accuracy) const;
};

}  // namespace sprat::quantizer
