#include "sprat/measure/compare.h"

#include <algorithm>
#include <random>

#include "base/failure.h"
#include "measure/accuracy.h"
#include "measure/findings.h"
#include "measure/layer_match.h"
#include "measure/statistics.h"
#include "measure/timing.h"

namespace sprat::measure {
namespace {

constexpr int64_t trial_count = 10;
constexpr double default_compare_seconds = 3;
constexpr int64_t fewest_turns = 3;
// A turn is long enough to refill the caches, and short enough that both sides meet the same disturbances.
constexpr double turn_ms = 4;
constexpr int64_t longest_turn_runs = 32;

struct Side {
  Subject& original;
  std::vector<Tensor> inputs;
  Benchmark& benchmark;
};

// The median of a few runs in a row. The first pays for the other side's use of the caches and the cores, so
// it does not count, unless it is so long that this is lost in it.
double take_turn(Subject& subject, const Side& side, int64_t runs, bool settle) {
  if (settle) time_run(subject, side.inputs);
  std::vector<double>& samples = side.benchmark.samples_ms;
  for (int64_t run = 0; run < runs; ++run) samples.push_back(time_run(subject, side.inputs));
  return median(std::span(samples).last(static_cast<size_t>(runs)));
}

// The part of the budget that one trial gets.
Budget trial_budget(const Budget& budget, int64_t trial) {
  Budget part;
  if (budget.runs) part.runs = (*budget.runs + trial_count - 1 - trial) / trial_count;
  if (budget.seconds || !budget.runs)
    part.seconds = budget.seconds.value_or(default_compare_seconds) / trial_count;
  return part;
}

// Returns each trial's ratios of A's time to B's. `slower_ms` is roughly the slower side's time.
std::vector<std::vector<double>> run_trials(const Side (&sides)[2], double slower_ms,
                                            const CompareOptions& options) {
  std::mt19937 random(0);
  const int64_t turn_runs =
      std::clamp<int64_t>(static_cast<int64_t>(turn_ms / slower_ms), 1, longest_turn_runs);
  const bool settle = slower_ms < 25 * turn_ms;
  std::vector<std::vector<double>> trials;
  for (int64_t trial = 0; trial < trial_count; ++trial) {
    const Budget budget = trial_budget(options.budget, trial);
    if (budget.runs == 0) break;
    std::optional<Subject> fresh[2];
    for (const int64_t i : {trial % 2, 1 - trial % 2}) {
      fresh[i] = unwrap(Subject::load(sides[i].original.path(), sides[i].original.options()));
      time_run(*fresh[i], sides[i].inputs);
    }
    const auto progress = [&](std::string_view activity, double done) {
      return !options.progress ||
             options.progress(activity, (static_cast<double>(trial) + done) / trial_count);
    };
    Allowance allowance(budget, 0, progress, "comparing");
    const bool defaults = !options.budget.runs && !options.budget.seconds;
    std::vector<double>& ratios = trials.emplace_back();
    for (bool more = true; more;) {
      const int64_t runs = budget.runs ? std::min(turn_runs, *budget.runs - allowance.runs()) : turn_runs;
      // A fixed order would fall into step with the scheduler's ticks.
      const size_t first = random() % 2;
      double ms[2] = {};
      for (const size_t i : {first, 1 - first}) ms[i] = take_turn(*fresh[i], sides[i], runs, settle);
      ratios.push_back(ms[0] / ms[1]);
      more = allowance.another(runs) || (defaults && settle && std::ssize(ratios) < fewest_turns);
    }
    if (allowance.interrupted() || !progress("comparing", 1)) {
      for (const Side& side : sides) side.benchmark.interrupted = true;
      break;
    }
  }
  return trials;
}

void judge_speed(const Side (&sides)[2], double slower_ms, const CompareOptions& options,
                 Comparison& result) {
  const Ratio ratio = combine_trials(run_trials(sides, slower_ms, options));
  result.speedup = ratio.estimate;
  result.interval = {ratio.low, ratio.high};
  if (ratio.low > 1) result.verdict = Verdict::b_faster;
  if (ratio.high < 1) result.verdict = Verdict::a_faster;

  const size_t baseline =
      std::min(result.a.startup.resident_before_bytes, result.b.startup.resident_before_bytes);
  for (Benchmark* benchmark : {&result.a, &result.b}) {
    benchmark->runs = std::ssize(benchmark->samples_ms);
    benchmark->latency_ms = summarize(benchmark->samples_ms);
    benchmark->peak_rss_bytes = baseline + benchmark->startup.memory_added_bytes;
    benchmark->warnings = stability_warnings(benchmark->samples_ms);
  }
  if (result.a.interrupted)
    result.warnings.push_back(fmt::format("interrupted after {} runs", result.a.runs));
  if (medians_mislead(median(result.a.samples_ms), median(result.b.samples_ms), ratio)) {
    result.warnings.emplace_back(
        "the machine's speed changed during the runs, so the two medians mislead. Go by the speed-up, which "
        "compares neighbouring runs");
  }
  if (result.verdict == Verdict::no_difference && ratio.high > 1.1 * ratio.low) {
    result.warnings.emplace_back(
        "the interval is too wide to rule out a gap: measure for longer with --seconds, or close other "
        "programs");
  }
}

Profile brief_profile(const Side& side, const Samples& samples, const CompareOptions& options) {
  constexpr double share_of_time = 0.15;
  Budget budget = options.budget;
  if (budget.seconds || !budget.runs)
    budget.seconds = share_of_time * budget.seconds.value_or(default_compare_seconds);
  Profile result = unwrap(profile(side.original, samples, {budget, options.progress}));
  side.benchmark.setup = result.setup;
  side.benchmark.startup = side.original.startup();
  return result;
}

// Profiles and trials ran at different moments, so the layers' times are scaled to the trials' median.
void scale_to_median(Profile& profile, const Benchmark& benchmark) {
  if (profile.steps_ms() == 0) return;
  const double factor = benchmark.latency_ms.median / profile.steps_ms();
  for (double& ms : profile.node_ms) ms *= factor;
  for (Finding& finding : profile.findings) {
    if (finding.kind == Finding::Kind::speed) finding.cost *= factor;
  }
}

}  // namespace

const char* name_of(Verdict verdict) {
  constexpr const char* names[] = {"a_faster", "b_faster", "no_difference"};
  return names[static_cast<size_t>(verdict)];
}

Result<Comparison> compare(Subject& a, Subject& b, const Samples& samples, const CompareOptions& options) {
  return guarded({}, [&] {
    Comparison result;
    const Side sides[2] = {{a, first_inputs(a, samples), result.a}, {b, first_inputs(b, samples), result.b}};
    Profile profiles[2] = {brief_profile(sides[0], samples, options),
                           brief_profile(sides[1], samples, options)};
    if (result.a.setup.input_shapes != result.b.setup.input_shapes) {
      result.warnings.emplace_back("the inputs differ in shape, so the two models do not do the same work");
    }
    judge_speed(sides, std::max(profiles[0].total_ms, profiles[1].total_ms), options, result);

    const Contender contenders[2] = {{"a", a, profiles[0].plan.optimized, sides[0].inputs, &LayerPair::a},
                                     {"b", b, profiles[1].plan.optimized, sides[1].inputs, &LayerPair::b}};
    for (size_t i = 0; i < 2; ++i) {
      scale_to_median(profiles[i], sides[i].benchmark);
      for (Finding& finding : profiles[i].findings) {
        finding.side = contenders[i].label;
        result.findings.push_back(std::move(finding));
      }
    }
    result.layers = match_layers(profiles[0], profiles[1]);
    const size_t reference = result.b.setup.precision == "fp32" && result.a.setup.precision != "fp32" ? 1 : 0;
    assess_accuracy(contenders[reference], contenders[1 - reference], samples, options.progress, result);
    rank(result.findings);
    return result;
  });
}

}  // namespace sprat::measure
