#include "quantize/budget.h"

#include <utility>

#include "accuracy/default_budget.h"
#include "base/failure.h"

namespace sprat::quantizer {
namespace {

// Some lead is always nearly a tie, so no noise at all could promise more.
constexpr double most_promised = 0.99;
constexpr double rounding_slack = 1e-9;

// Four bits lose far more than eight, and whoever asks for them knows it. These catch only a ruined model.
constexpr double int4_min_agreement = 0.7;
constexpr double int4_min_snr_db = 8;
constexpr double int4_loss_factor = 4;

}  // namespace

Budget::Budget(const QuantizeOptions& options, const Judge& judge, const Accuracy& first)
    : default_snr_db_(options.weight_bits == 4 ? int4_min_snr_db : default_min_snr_db),
      classes_are_guessed_(judge.class_scores() && !judge.is_surely_classifier()) {
  const bool is_int4 = options.weight_bits == 4;
  const bool has_classes = first.agreement || first.equal_share;
  if (options.min_agreement && !has_classes)
    fail(Code::invalid_option, "no output scores classes, so there is no top-1 agreement. Use --min-snr");
  if (options.min_snr_db && first.snrs.empty())
    fail(Code::invalid_option, "it has no float output that is not zero, so no SNR");
  if (has_classes)
    min_agreement = options.min_agreement.value_or(is_int4 ? int4_min_agreement : default_min_agreement);
  if (judge.class_scores() && !classes_are_guessed_ && !options.min_snr_db)
    scores_ = {judge.class_scores()->output};

  const Likeness found = first.meter.likeness();
  for (const Measure& measure : measures) {
    std::optional<double>& least = min_likeness.*measure.figure = options.min_likeness.*measure.figure;
    if (least && !(found.*measure.figure)) {
      fail(Code::invalid_option, "{} is for {}, and the outputs hold none on these samples. Use --min-snr",
           measure.flag, measure.outputs);
    }
    // Whoever names another budget is not held to this one too.
    if (least || !(found.*measure.figure) || options.min_snr_db || options.min_agreement) continue;
    least = 1 - (1 - measure.least) * (is_int4 ? int4_loss_factor : 1);
    if (measure.figure != &Likeness::cosine) guessed_measures_.push_back(&measure);
  }
  for (const auto& [output, snr] : first.snrs) {
    const Measure* own = first.meter.measure_of(output);
    if (own != nullptr && min_likeness.*own->figure && !options.min_snr_db) measured_.insert(output);
    has_other_outputs_ |= !scores_.contains(output);
  }
  if (judged_snr(first)) min_snr_db = options.min_snr_db.value_or(default_snr_db_);
}

std::optional<Snr> Budget::judged_snr(const Accuracy& accuracy) const {
  std::set<size_t> but_for = measured_;
  but_for.insert(scores_.begin(), scores_.end());
  return accuracy.worst_snr(but_for);
}

bool Budget::is_promised(const Accuracy& accuracy) const {
  const double wanted = min_agreement.value_or(0);
  const std::optional<Snr> snr = judged_snr(accuracy);
  const Likeness cautious = accuracy.meter.likeness(caution);
  for (const Measure& measure : measures) {
    const std::optional<double>& least = min_likeness.*measure.figure;
    if (least && (cautious.*measure.figure).value_or(1) < *least - rounding_slack) return false;
  }
  return accuracy.forecast.cautious >= std::min(wanted, most_promised) &&
         accuracy.equal_share.value_or(1) >= wanted - rounding_slack &&
         (!snr || !min_snr_db || snr->cautious_db >= *min_snr_db);
}

bool Budget::is_met(const Accuracy& accuracy) const {
  return is_promised(accuracy) &&
         (!accuracy.agreement || accuracy.agreement->share() >= min_agreement.value_or(0) - rounding_slack);
}

std::string Budget::doubt_kinds() {
  if (classes_are_guessed_ && std::exchange(min_agreement, std::nullopt)) {
    return "the largest outputs lie too close together for any int8 layer to keep their order, so they are "
           "not "
           "taken for class scores, and only the SNR is kept. If they are classes, add --min-agreement";
  }
  if (guessed_measures_.empty()) return {};
  const Measure& measure = *guessed_measures_.back();
  guessed_measures_.pop_back();
  min_likeness.*measure.figure = std::nullopt;
  measured_.clear();
  if (has_other_outputs_) min_snr_db = default_snr_db_;
  return fmt::format(
      "the {} hang on such near ties that no int8 layer keeps the usual {}, so only the SNR is kept. To "
      "insist, "
      "add {}",
      measure.outputs, measure.name, measure.flag);
}

std::string Budget::shortfall(const Accuracy& accuracy) const {
  std::string text;
  if (accuracy.agreement && min_agreement) {
    text = fmt::format("agreement is {:.1f}% and may be {:.1f}% on other inputs, for a budget of {:.4g}%",
                       100 * accuracy.agreement->share(), 100 * accuracy.forecast.cautious,
                       100 * *min_agreement);
  } else if (accuracy.equal_share && min_agreement) {
    text = fmt::format("{:.1f}% of the labels agree, for a budget of {:.4g}%", 100 * *accuracy.equal_share,
                       100 * *min_agreement);
  }
  if (const std::optional<Snr> snr = judged_snr(accuracy); snr && min_snr_db) {
    text += fmt::format("{}the SNR is {:.1f} dB and may be {:.1f} on other inputs, for a budget of {:.4g} dB",
                        text.empty() ? "" : ", and ", snr->db, snr->cautious_db, *min_snr_db);
  }
  for (const Measure& measure : measures) {
    const std::optional<double> found = accuracy.meter.likeness().*measure.figure;
    if (!found || !(min_likeness.*measure.figure)) continue;
    text += fmt::format("{}{} {:.4f}, which may be {:.4f} on other inputs, for a budget of {:.4g}",
                        text.empty() ? "" : ", and ", measure.name, *found,
                        *(accuracy.meter.likeness(caution).*measure.figure), *(min_likeness.*measure.figure));
  }
  return text;
}

}  // namespace sprat::quantizer
