#include "sprat/measure/profile.h"

#include <algorithm>
#include <numeric>

#include "base/failure.h"
#include "measure/findings.h"
#include "measure/statistics.h"
#include "measure/timing.h"

namespace sprat::measure {
namespace {

constexpr double default_profile_seconds = 1;
constexpr size_t most_runs_kept = 2000;

// An interruption hits some step of many runs, but any one step in few. So each gets its own median.
template <class Nanoseconds>
double median_ms(std::span<const RunTimes> runs, Nanoseconds nanoseconds) {
  std::vector<double> ms;
  for (const RunTimes& run : runs) ms.push_back(static_cast<double>(nanoseconds(run)) / 1e6);
  return median(ms);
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

void add_step(Profile& profile, size_t index, std::span<const RunTimes> runs) {
  const StepInfo& step = profile.plan.steps[index];
  const double ms = median_ms(runs, [&](const RunTimes& run) { return run.step_ns.at(index); });
  std::vector<double> stage_ms;
  for (size_t i = 0; i < step.stages.size(); ++i) {
    // At least a nanosecond, so that stages too short for the clock still share their step.
    stage_ms.push_back(
        median_ms(runs, [&](const RunTimes& run) { return run.stage_ns.at(index).at(i) + 1; }));
  }
  const double all_stages = std::accumulate(stage_ms.begin(), stage_ms.end(), 0.0);
  for (size_t i = 0; i < stage_ms.size(); ++i)
    profile.node_ms[step.stages[i].node] += ms * stage_ms[i] / all_stages;
  profile.steps.push_back({ms, ms > 0 ? ms_at_peak(profile, step) / ms : 0});
}

}  // namespace

Result<Profile> profile(Subject& subject, const Samples& samples, const ProfileOptions& options) {
  return guarded({}, [&] {
    const std::vector<Tensor> inputs = first_inputs(subject, samples);
    Profile result{.plan = unwrap(subject.describe(inputs))};
    result.setup = setup_of(subject, result.plan, inputs, samples);
    result.peak = measure_peak(result.setup.isa);
    warm_up(subject, inputs, options.budget, options.progress);

    Allowance allowance(options.budget, default_profile_seconds, options.progress, "profiling");
    std::vector<double> plain_ms;
    std::vector<RunTimes> runs;
    do {
      plain_ms.push_back(time_run(subject, inputs));
      runs.push_back(unwrap(subject.session().profile(inputs, subject.method().name)));
    } while (allowance.another() && runs.size() < most_runs_kept);
    result.runs = allowance.runs();
    result.total_ms = median(plain_ms);

    std::sort(runs.begin(), runs.end(), [](const auto& a, const auto& b) { return a.total_ns < b.total_ns; });
    result.typical_run = runs[(runs.size() - 1) / 2];
    result.node_ms.resize(result.plan.optimized.nodes.size());
    for (size_t step = 0; step < result.plan.steps.size(); ++step) add_step(result, step, runs);

    result.findings = find_speed_faults(result, origin_of(subject.model().info()));
    for (Finding& finding : find_scale_faults(subject, result.plan.optimized, inputs)) {
      result.findings.push_back(std::move(finding));
    }
    if (auto finding = find_misleading_name(subject, result.plan.precision)) {
      result.findings.push_back(std::move(*finding));
    }
    rank(result.findings);
    return result;
  });
}

}  // namespace sprat::measure
