#include "data/normalization.h"

#include <algorithm>
#include <cmath>

#include "base/failure.h"

namespace sprat::data {
namespace {

// In the order of the enum.
constexpr std::string_view normalization_names[] = {"imagenet", "unit", "signed", "none"};

Levels levels_of(Normalization normalization) {
  if (normalization == Normalization::imagenet) return {255, {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};
  if (normalization == Normalization::signed_unit) return {255, {0.5}, {0.5}};
  return {normalization == Normalization::none ? 1.0F : 255.0F};
}

// How the values from black to white lie in an input's range.
struct Fit {
  Fit(const Levels& levels, const RealRange& range) : values{levels.apply(0, 0), levels.apply(255, 0)} {
    for (const size_t channel : {1, 2}) {
      values.min = std::min<double>(values.min, levels.apply(0, channel));
      values.max = std::max<double>(values.max, levels.apply(255, channel));
    }
    const double shared = std::max(0.0, std::min(values.max, range.max) - std::max(values.min, range.min));
    kept = shared / (values.max - values.min);
    used = shared / (range.max - range.min);
  }

  // A range that was calibrated on photos may lack the darkest and the brightest levels, but not nearly half.
  bool clips() const { return !(kept > 0.58); }
  // One that was calibrated on noise is a few times too wide, but leaves more than 16 codes of 256.
  bool flattens() const { return used < 1.0 / 16; }

  RealRange values;
  double kept = 0;  // The share of the levels that is not clipped.
  double used = 0;  // The share of the range that they fill.
};

std::string range_text(const RealRange& range) {
  return fmt::format("{:.3g} to {:.3g}", range.min, range.max);
}

// The normalisation that fills the range best, if any comes near.
std::optional<Normalization> best_for(const RealRange& range, int64_t channels) {
  using enum Normalization;
  const Normalization usual = channels == 3 ? imagenet : unit;
  std::optional<Normalization> best;
  double best_overlap = 0.45;
  for (const Normalization each : {usual, unit, signed_unit, none}) {
    const Fit fit(levels_of(each), range);
    if (fit.clips() || fit.kept * fit.used <= best_overlap) continue;
    best = each;
    best_overlap = fit.kept * fit.used;
  }
  if (best) return best;
  // A wide range around zero is what calibration on noise leaves, and says nothing against the default.
  const Fit fit(levels_of(usual), range);
  const bool is_centred = std::abs(range.min + range.max) < (range.max - range.min) / 3;
  return is_centred && !fit.clips() && !fit.flattens() ? std::optional(usual) : std::nullopt;
}

std::string flags_that_fit(const RealRange& range, int64_t channels) {
  if (const std::optional<Normalization> best = best_for(range, channels))
    return fmt::format("--normalize {}", normalization_names[static_cast<size_t>(*best)]);
  const double span = range.max - range.min;
  return fmt::format("--mean {:.4g} --std {:.4g}", 0 - range.min / span, 1 / span);
}

void check_fit(const Levels& levels, const TensorInfo& input, int64_t channels, const RealRange& range) {
  const Fit fit(levels, range);
  if (!fit.clips() && !fit.flattens()) return;
  fail(Code::invalid_input,
       "input '{}' is quantized to values from {}, and this normalisation gives {}, which would {}. {} fits "
       "the range. If the model was trained with this normalisation, quantize it again on such images",
       input.name, range_text(range), range_text(fit.values),
       fit.clips() ? fmt::format("clip {:.0f}% of the levels of a pixel", 100 * (1 - fit.kept))
                   : "flatten the image to a few codes",
       flags_that_fit(range, channels));
}

Levels chosen_by_range(const TensorInfo& input, int64_t channels, const RealRange& range) {
  const std::optional<Normalization> best = best_for(range, channels);
  if (!best) {
    fail(Code::invalid_input,
         "input '{}' is quantized to values from {}, which no usual normalisation gives. Give the --mean and "
         "--std that the model was trained with; {} would fill the range",
         input.name, range_text(range), flags_that_fit(range, channels));
  }
  Levels levels = levels_of(*best);
  levels.chosen_for = range;
  return levels;
}

Levels stated_by_file(const TensorInfo& input, int64_t channels) {
  const auto& [mean, deviation] = *input.normalization;
  for (const size_t count : {mean.size(), deviation.size()}) {
    if (count == 1 || static_cast<int64_t>(count) == channels) continue;
    fail(Code::invalid_input,
         "the file's metadata normalises {} channels, and input '{}' has {}. Give --mean and --std", count,
         input.name, channels);
  }
  return {.divisor = 1,
          .mean = {mean.begin(), mean.end()},
          .deviation = {deviation.begin(), deviation.end()},
          .from_file = true};
}

std::string listed(const std::vector<double>& numbers) {
  std::string text;
  for (const double number : numbers) text += fmt::format("{}{:.7g}", text.empty() ? "" : ",", number);
  return text;
}

}  // namespace

std::optional<Normalization> parse_normalization(std::string_view name) {
  const auto* found = std::ranges::find(normalization_names, name);
  if (found == std::end(normalization_names)) return {};
  return static_cast<Normalization>(found - normalization_names);
}

bool takes_plain_pixels(const TensorInfo& input) {
  return input.dtype == DType::uint8 && !input.quantization;
}

Levels levels_for(const LevelOptions& options, const TensorInfo& input, int64_t channels,
                  const std::optional<RealRange>& range) {
  const bool custom = !options.mean.empty() || !options.deviation.empty();
  if (takes_plain_pixels(input)) {
    if (custom || options.normalization.value_or(Normalization::none) != Normalization::none)
      fail(Code::invalid_input, "the model takes plain uint8 pixels, which cannot be normalised");
    return levels_of(Normalization::none);
  }
  if (input.normalization && !custom && !options.normalization) return stated_by_file(input, channels);
  if (range && !custom && !options.normalization) return chosen_by_range(input, channels, *range);

  const Normalization usual = channels == 3 && !custom ? Normalization::imagenet : Normalization::unit;
  Levels levels = levels_of(options.normalization.value_or(usual));
  if (!options.mean.empty()) levels.mean = options.mean;
  if (!options.deviation.empty()) levels.deviation = options.deviation;
  if (channels == 1 && std::max(levels.mean.size(), levels.deviation.size()) > 1)
    fail(Code::invalid_input, "the model takes one channel, so give one --mean and one --std");
  for (const size_t channel : {0, 1, 2}) {
    if (!std::isfinite(levels.apply(0, channel)) || !std::isfinite(levels.apply(255, channel)))
      fail(Code::invalid_input, "--mean and --std give values that float32 cannot hold");
  }
  if (range) check_fit(levels, input, channels, *range);
  return levels;
}

std::string to_text(const Levels& levels) {
  return fmt::format(
      "from 0 to {}, mean {}, std {}{}", 255 / levels.divisor, listed(levels.mean), listed(levels.deviation),
      levels.from_file    ? ", as the file's metadata says"
      : levels.chosen_for ? ", to suit the quantized input's range of " + range_text(*levels.chosen_for)
                          : "");
}

}  // namespace sprat::data
