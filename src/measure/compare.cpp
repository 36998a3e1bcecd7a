#include "sprat/measure/compare.h"

#include <algorithm>

#include "base/failure.h"
#include "measure/accuracy.h"
#include "measure/findings.h"
#include "measure/graph_facts.h"
#include "measure/layer_match.h"
#include "measure/profiler.h"
#include "measure/statistics.h"
#include "measure/timing.h"
#include "timing/interleaving.h"

namespace sprat::measure {
namespace {

constexpr int64_t trial_count = 10;
constexpr double default_compare_seconds = 3;
constexpr int64_t fewest_turns = 3;

struct Side {
  Subject& original;
  const Workload& workload;
  Benchmark& benchmark;
  Caller caller = {original, workload};
  int busy_threads = 1;
};

// The part of the budget that one trial gets.
Budget trial_budget(const Budget& budget, int64_t trial) {
  Budget part;
  if (budget.runs) part.runs = (*budget.runs + trial_count - 1 - trial) / trial_count;
  if (budget.seconds || !budget.runs)
    part.seconds = budget.seconds.value_or(default_compare_seconds) / trial_count;
  return part;
}

// An app makes its first plans once, and so a trial leaves them out.
void run_extremes(Subject& subject, const Workload& workload) {
  unwrap(subject.run(workload[0]));
  for (const size_t input : {workload.nearest(0), workload.nearest(SIZE_MAX)}) {
    if (input != 0) unwrap(subject.run(workload[input]));
  }
}

timing::Speedup run_trials(Side (&sides)[2], const CompareOptions& options) {
  timing::Interleaving interleaving;
  for (int64_t trial = 0; trial < trial_count; ++trial) {
    const Budget budget = trial_budget(options.budget, trial);
    if (budget.runs == 0) break;
    std::optional<Subject> fresh[2];
    std::array<timing::Runnable, 2> runnables;
    for (const int64_t i : {trial % 2, 1 - trial % 2}) {
      fresh[i] = unwrap(Subject::load(sides[i].original.path(), sides[i].original.options()));
      run_extremes(*fresh[i], sides[i].workload);
      // Both sides make equally many calls, so the same inputs meet in each turn.
      sides[i].caller.switch_to(*fresh[i]);
      runnables[i] = {[&, i] { sides[i].caller.call(); }, sides[i].busy_threads};
    }
    const auto progress = [&](std::string_view activity, double done) {
      return !options.progress ||
             options.progress(activity, (static_cast<double>(trial) + done) / trial_count);
    };
    Allowance allowance(budget, 0, progress, "comparing");
    const bool defaults = !options.budget.runs && !options.budget.seconds;
    int64_t turns = 0;
    interleaving.run_trial(
        runnables, [&] { return budget.runs.value_or(INT64_MAX) - allowance.runs(); },
        [&](int64_t runs) {
          ++turns;
          return allowance.another(runs) ||
                 (defaults && !interleaving.runs_are_long() && turns < fewest_turns);
        });
    if (allowance.interrupted() || !progress("comparing", 1)) {
      for (const Side& side : sides) side.benchmark.interrupted = true;
      break;
    }
  }
  return interleaving.result();
}

std::optional<std::string> load_warning(const timing::Speedup& speedup, int threads) {
  constexpr double noticeable_share = 0.10;
  if (speedup.crowded) {
    return fmt::format(
        "the {} threads did not get a core each, which slows two models unequally. Close other programs, or "
        "compare with --threads 1",
        threads);
  }
  if (speedup.lost_share < noticeable_share) return {};
  return fmt::format(
      "other programs took {:.0f}% of the processor time. The times leave that out, and the interval is "
      "wider "
      "for it",
      100 * speedup.lost_share);
}

void judge_speed(Side (&sides)[2], const CompareOptions& options, Comparison& result) {
  const timing::Speedup speedup = run_trials(sides, options);
  const timing::Ratio& ratio = speedup.ratio;
  result.speedup = ratio.estimate;
  result.interval = {ratio.low, ratio.high};
  if (!ratio.bounded()) result.verdict = Verdict::inconclusive;
  if (ratio.low > 1) result.verdict = Verdict::b_faster;
  if (ratio.high < 1) result.verdict = Verdict::a_faster;
  if (auto warning = load_warning(speedup, result.a.setup.threads)) result.warnings.push_back(*warning);
  if (!ratio.bounded() && !speedup.crowded)
    result.warnings.emplace_back("the runs were too few for an interval");

  result.a.samples_ms = speedup.samples_ms[0];
  result.b.samples_ms = speedup.samples_ms[1];
  const size_t baseline =
      sides[0].original.options().hosted
          ? 0
          : std::min(result.a.startup.resident_before_bytes, result.b.startup.resident_before_bytes);
  for (const Side& side : sides) {
    Benchmark* benchmark = &side.benchmark;
    benchmark->runs = std::ssize(benchmark->samples_ms);
    benchmark->latency_ms = summarize(benchmark->samples_ms);
    benchmark->peak_rss_bytes = baseline + benchmark->startup.memory_added_bytes;
    benchmark->overhead = side.caller.overhead();
    // The session's counters read the wall clock, and the runs leave out what other programs took.
    benchmark->overhead.planning_ms *= 1 - speedup.lost_share;
    benchmark->overhead.binding_ms *= 1 - speedup.lost_share;
    if (!side.caller.sizes_vary()) benchmark->warnings = stability_warnings(benchmark->samples_ms);
  }
  if (result.a.interrupted)
    result.warnings.push_back(fmt::format("interrupted after {} runs", result.a.runs));
  if (!sides[0].caller.sizes_vary() && !sides[1].caller.sizes_vary() &&
      medians_mislead(median(result.a.samples_ms), median(result.b.samples_ms), ratio)) {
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

Profile brief_profile(Side& side, const CompareOptions& options) {
  constexpr double share_of_time = 0.15;
  Budget budget = options.budget;
  if (budget.seconds || !budget.runs)
    budget.seconds = share_of_time * budget.seconds.value_or(default_compare_seconds);
  Profile result = profile_workload(side.original, side.workload, {budget, options.progress});
  // The trials are longer, and tell these better.
  std::erase_if(result.findings,
                [](const Finding& finding) { return finding.id == planning_id || finding.id == binding_id; });
  side.benchmark.setup = result.setup;
  side.benchmark.startup = side.original.startup();
  side.busy_threads = timing::busy_threads(side.original.session(), result.plan);
  return result;
}

// Profiles and trials ran at different moments, so the layers' times are scaled to the trials' median,
// less their overhead.
void scale_to_median(Profile& profile, const Benchmark& benchmark) {
  if (profile.steps_ms() == 0) return;
  const Overhead& overhead = benchmark.overhead;
  const double overhead_share =
      std::min((overhead.planning_ms + overhead.binding_ms) / benchmark.latency_ms.mean, 1.0);
  const double factor = benchmark.latency_ms.median * (1 - overhead_share) / profile.steps_ms();
  for (double& ms : profile.node_ms) ms *= factor;
  for (Finding& finding : profile.findings) {
    if (finding.kind == Finding::Kind::speed) finding.cost *= factor;
  }
}

}  // namespace

const char* name_of(Verdict verdict) {
  constexpr const char* names[] = {"a_faster", "b_faster", "no_difference", "inconclusive"};
  return names[static_cast<size_t>(verdict)];
}

Result<Comparison> compare(Subject& a, Subject& b, const Samples& samples, const CompareOptions& options) {
  return guarded({}, [&] {
    Comparison result;
    Workload workloads[2] = {{a, samples}, {b, samples}};
    workloads[0].keep_first(workloads[1].size());
    workloads[1].keep_first(workloads[0].size());
    result.warnings = workloads[0].warnings();
    Side sides[2] = {{a, workloads[0], result.a}, {b, workloads[1], result.b}};
    Profile profiles[2] = {brief_profile(sides[0], options), brief_profile(sides[1], options)};
    if (result.a.setup.input_shapes != result.b.setup.input_shapes) {
      result.warnings.emplace_back("the inputs differ in shape, so the two models do not do the same work");
    }
    judge_speed(sides, options, result);

    const Contender contenders[2] = {{"a", a, profiles[0].plan.optimized, workloads[0][0], &LayerPair::a},
                                     {"b", b, profiles[1].plan.optimized, workloads[1][0], &LayerPair::b}};
    for (size_t i = 0; i < 2; ++i) {
      scale_to_median(profiles[i], sides[i].benchmark);
      for (Finding& finding : find_overhead(sides[i].original, sides[i].caller, sides[i].benchmark.overhead,
                                            sides[i].benchmark.latency_ms.mean))
        profiles[i].findings.push_back(std::move(finding));
      for (Finding& finding : profiles[i].findings) {
        finding.side = contenders[i].label;
        result.findings.push_back(std::move(finding));
      }
    }
    result.layers = match_layers(profiles[0], profiles[1]);
    const size_t reference = is_quantized(contenders[0].graph) && !is_quantized(contenders[1].graph) ? 1 : 0;
    assess_accuracy(contenders[reference], contenders[1 - reference], samples, options.progress, result);
    rank(result.findings);
    return result;
  });
}

}  // namespace sprat::measure
