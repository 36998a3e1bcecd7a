#include "sprat/measure/profile.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "base/failure.h"
#include "measure/findings.h"
#include "measure/profiler.h"
#include "measure/statistics.h"
#include "measure/timing.h"

namespace sprat::measure {
namespace {

constexpr double default_profile_seconds = 1;
constexpr size_t most_runs_kept = 2000;

// Other sizes or data may take another plan. Its steps count as the same where they have the same name, the
// same number of stages, and as many such before them.
using StepKey = std::tuple<std::string, size_t, int>;
using StepKeys = std::vector<StepKey>;

// A step's share of one run.
struct Share {
  double share = 0;
  double run_ms = 0;
};

// The runs' total time, times the median share. Longer runs weigh more in the median, as they do in the
// total.
double usual_ms(std::vector<Share> shares) {
  std::ranges::sort(shares, {}, &Share::share);
  double total_ms = 0, below_ms = 0;
  for (const Share& each : shares) total_ms += each.run_ms;
  for (const Share& each : shares) {
    below_ms += each.run_ms;
    if (2 * below_ms >= total_ms) return each.share * total_ms;
  }
  return 0;
}

// Profiled runs, by the steps that they took.
class RunLog {
 public:
  struct Run {
    size_t input = 0;
    const StepKeys* steps = nullptr;
    RunTimes times;
  };

  void add(Subject& subject, const Workload& workload, size_t input) {
    std::vector<std::string> names;
    RunTimes times = unwrap(subject.session().profile(workload[input], subject.method().name, &names));
    std::map<std::pair<std::string, size_t>, int> earlier;
    StepKeys keys;
    for (size_t step = 0; step < names.size(); ++step) {
      const size_t stages = times.stage_ns.at(step).size();
      keys.emplace_back(names[step], stages, earlier[{names[step], stages}]++);
    }
    runs.push_back({input, &*plans_.insert(std::move(keys)).first, std::move(times)});
  }

  // For each of these steps, and then for all others together, its part of the mean run. A step's own mean
  // would hold every interruption that hit it, so each gets its usual share of the runs that it is in.
  std::vector<double> mean_ms(const StepKeys& steps) const {
    std::map<StepKey, std::vector<Share>> shares;
    double all_ms = 0;
    for (const Run& run : runs) {
      const auto run_ns = static_cast<double>(std::max<int64_t>(run.times.total_ns, 1));
      all_ms += run_ns / 1e6;
      for (size_t step = 0; step < run.steps->size(); ++step)
        shares[(*run.steps)[step]].push_back(
            {static_cast<double>(run.times.step_ns[step]) / run_ns, run_ns / 1e6});
    }
    std::vector<double> ms;
    for (const StepKey& key : steps) ms.push_back(usual_ms(std::exchange(shares[key], {})));
    ms.push_back(0);
    for (const auto& [key, others] : shares) ms.back() += usual_ms(others);
    const double sum = std::accumulate(ms.begin(), ms.end(), 0.0);
    for (double& each : ms) each *= sum > 0 ? all_ms / sum / static_cast<double>(runs.size()) : 0;
    return ms;
  }

  std::vector<Run> runs;

 private:
  std::set<StepKeys> plans_;
};

// An interruption hits some step of many runs, but any one step in few. So each gets its own median.
template <class Nanoseconds>
double median_ms(std::span<const RunTimes> runs, Nanoseconds nanoseconds) {
  std::vector<double> ms;
  for (const RunTimes& run : runs) ms.push_back(static_cast<double>(nanoseconds(run)) / 1e6);
  return timing::mean_below_a_tick(ms).value_or(median(ms));
}

double ms_at_peak(const Profile& profile, const StepInfo& step) {
  double seconds = 0;
  for (const StageInfo& stage : step.stages) {
    const NodeInfo& node = profile.plan.optimized.nodes[stage.node];
    const double peak = node.weight_scales > 0 ? profile.peak.int8_macs_per_s : profile.peak.fp32_macs_per_s;
    if (peak > 0) seconds += static_cast<double>(node.macs) / peak;
  }
  return 1000 * seconds / profile.setup.threads;
}

// `runs` are of the input that the plan describes. They give the share of the peak, and the stages' shares of
// the row's time.
void add_step(Profile& profile, size_t index, double row_ms, std::span<const RunTimes> runs) {
  const StepInfo& step = profile.plan.steps[index];
  const double ms = median_ms(runs, [&](const RunTimes& run) { return run.step_ns.at(index); });
  std::vector<double> stage_ms;
  for (size_t i = 0; i < step.stages.size(); ++i) {
    // At least a nanosecond, so that stages too short for the clock still share their step.
    stage_ms.push_back(1e-6 +
                       median_ms(runs, [&](const RunTimes& run) { return run.stage_ns.at(index).at(i); }));
  }
  const double all_stages = std::accumulate(stage_ms.begin(), stage_ms.end(), 0.0);
  for (size_t i = 0; i < stage_ms.size(); ++i)
    profile.node_ms[step.stages[i].node] += row_ms * stage_ms[i] / all_stages;
  profile.steps.push_back({row_ms, ms > 0 ? ms_at_peak(profile, step) / ms : 0});
}

// Describes the typical input's plan, and shares out among its steps what the overhead leaves of a call.
void add_rows(Profile& profile, Subject& subject, const Workload& workload, RunLog& log, bool calls_differ) {
  const size_t typical = workload.typical();
  profile.plan = unwrap(subject.describe(workload[typical]));
  profile.setup = workload.setup(subject, profile.plan);
  // Describing leaves the state as it is, so this run takes the very steps that were described.
  log.add(subject, workload, typical);
  const StepKeys& steps = *log.runs.back().steps;
  std::vector<RunTimes> runs = {std::move(log.runs.back().times)};
  log.runs.pop_back();
  std::vector<double> row_ms = log.mean_ms(steps);

  for (RunLog::Run& run : log.runs) {
    if (run.steps == &steps && (run.input == typical || !calls_differ)) runs.push_back(std::move(run.times));
  }
  std::ranges::sort(runs, {}, &RunTimes::total_ns);
  profile.typical_run = runs[(runs.size() - 1) / 2];
  for (size_t step = 0; !calls_differ && step < steps.size(); ++step)
    row_ms[step] = median_ms(runs, [&](const RunTimes& run) { return run.step_ns[step]; });

  // Reading the clock around each step makes the steps longer than they are in a plain call.
  const double left_ms =
      std::max(profile.total_ms - profile.overhead.planning_ms - profile.overhead.binding_ms, 0.0);
  const double rows_ms = std::accumulate(row_ms.begin(), row_ms.end(), 0.0);
  const double scale = rows_ms > left_ms ? left_ms / rows_ms : 1;
  profile.node_ms.resize(profile.plan.optimized.nodes.size());
  for (size_t step = 0; step < profile.plan.steps.size(); ++step)
    add_step(profile, step, scale * row_ms.at(step), runs);
  profile.other_steps_ms = scale * row_ms.back();
  profile.rest_ms = std::max(left_ms - rows_ms, 0.0);
}

}  // namespace

Profile profile_workload(Subject& subject, const Workload& workload, const ProfileOptions& options) {
  Profile result{.peak = measure_peak(subject.session().isa())};
  warm_up(subject, workload[0], options.budget, options.progress);

  Caller caller(subject, workload);
  Allowance allowance(options.budget, default_profile_seconds, options.progress, "profiling",
                      workload.size());
  std::vector<double> plain_ms;
  RunLog log;
  do {
    // The plain call comes first, since it must find the session as an app's would.
    const size_t input = caller.next();
    const Stopwatch watch;
    caller.call();
    plain_ms.push_back(watch.ms());
    log.add(subject, workload, input);
  } while (allowance.another() && log.runs.size() < most_runs_kept);
  result.runs = allowance.runs();
  result.overhead = caller.overhead();
  // Medians resist interruptions, but only means add up over calls that differ.
  const Latency latency = summarize(plain_ms);
  result.total_ms = caller.sizes_vary() ? latency.mean : latency.median;
  add_rows(result, subject, workload, log, caller.sizes_vary());

  result.findings = find_speed_faults(result, origin_of(subject.model().info()));
  for (const std::vector<Finding>& more :
       {find_overhead(subject, caller, result.overhead, result.total_ms),
        find_scale_faults(subject, result.plan.optimized, workload[workload.typical()])})
    result.findings.insert(result.findings.end(), more.begin(), more.end());
  if (auto finding = find_misleading_name(subject, result.plan.precision))
    result.findings.push_back(std::move(*finding));
  rank(result.findings);
  return result;
}

Result<Profile> profile(Subject& subject, const Samples& samples, const ProfileOptions& options) {
  return guarded({}, [&] {
    const Workload workload(subject, samples);
    Profile result = profile_workload(subject, workload, options);
    result.warnings = workload.warnings();
    return result;
  });
}

}  // namespace sprat::measure
