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
  // Drops the agreement, if it was only guessed that there are classes. Returns whether it did.
  bool doubt_classes();
  // What is asked and what was found, for an error message.
  std::string shortfall(const Accuracy& accuracy) const;

  std::optional<double> min_agreement;
  std::optional<double> min_snr_db;

 private:
  std::optional<Snr> judged_snr(const Accuracy& accuracy) const;

  bool classes_are_guessed_;
  bool snr_covers_scores_;
};

}  // namespace sprat::quantizer
