#include "quantize/budget.h"

#include <utility>

#include "accuracy/default_budget.h"
#include "base/failure.h"

namespace sprat::quantizer {
namespace {

// Some lead is always nearly a tie, so no noise at all could promise more.
constexpr double most_promised = 0.99;
constexpr double rounding_slack = 1e-9;

}  // namespace

Budget::Budget(const QuantizeOptions& options, const Judge& judge, const Accuracy& first)
    : classes_are_guessed_(judge.class_scores() && !judge.is_surely_classifier()),
      snr_covers_scores_(options.min_snr_db || classes_are_guessed_) {
  const bool has_classes = first.agreement || first.equal_share;
  if (options.min_agreement && !has_classes)
    fail(Code::invalid_option, "no output scores classes, so there is no top-1 agreement. Use --min-snr");
  if (options.min_snr_db && !first.snr)
    fail(Code::invalid_option, "it has no float output that is not zero, so no SNR");
  if (has_classes) min_agreement = options.min_agreement.value_or(default_min_agreement);
  if (judged_snr(first)) min_snr_db = options.min_snr_db.value_or(default_min_snr_db);
}

std::optional<Snr> Budget::judged_snr(const Accuracy& accuracy) const {
  return snr_covers_scores_ ? accuracy.snr : accuracy.other_snr;
}

bool Budget::is_promised(const Accuracy& accuracy) const {
  const double wanted = min_agreement.value_or(0);
  const std::optional<Snr> snr = judged_snr(accuracy);
  return accuracy.forecast.cautious >= std::min(wanted, most_promised) &&
         accuracy.equal_share.value_or(1) >= wanted - rounding_slack &&
         (!snr || !min_snr_db || snr->cautious_db >= *min_snr_db);
}

bool Budget::is_met(const Accuracy& accuracy) const {
  return is_promised(accuracy) &&
         (!accuracy.agreement || accuracy.agreement->share() >= min_agreement.value_or(0) - rounding_slack);
}

bool Budget::doubt_classes() { return classes_are_guessed_ && std::exchange(min_agreement, std::nullopt); }

std::string Budget::shortfall(const Accuracy& accuracy) const {
  std::string text;
  if (accuracy.agreement && min_agreement) {
    text = fmt::format("agreement is {:.1f}% and may be {:.1f}% on other inputs, for a budget of {:.4g}%",
                       100 * accuracy.agreement->share(), 100 * accuracy.forecast.cautious,
                       100 * *min_agreement);
  } else if (accuracy.equal_share) {
    text = fmt::format("{:.1f}% of the labels agree, for a budget of {:.4g}%", 100 * *accuracy.equal_share,
                       100 * *min_agreement);
  }
  if (const std::optional<Snr> snr = judged_snr(accuracy); snr && min_snr_db) {
    text += fmt::format("{}the SNR is {:.1f} dB and may be {:.1f} on other inputs, for a budget of {:.4g} dB",
                        text.empty() ? "" : ", and ", snr->db, snr->cautious_db, *min_snr_db);
  }
  return text;
}

}  // namespace sprat::quantizer
