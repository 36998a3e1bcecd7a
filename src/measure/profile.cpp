#include "sprat/measure/profile.h"

#include <algorithm>
#include <numeric>

#include "base/failure.h"
#include "measure/findings.h"
#include "measure/statistics.h"
#include "measure/timing.h"

namespace sprat::measure {
namespace {

constexpr double default_seconds = 1;
constexpr size_t most_runs_kept = 2000;

// The runs around the median total. Whole runs are kept or dropped, so that the steps' means add up.
std::span<const RunTimes> middle_runs(std::vector<RunTimes>& runs) {
  std::sort(runs.begin(), runs.end(), [](const auto& a, const auto& b) { return a.total_ns < b.total_ns; });
  const size_t dropped = std::min(runs.size() * 2 / 5, (runs.size() - 1) / 2);
  return std::span(runs).subspan(dropped, runs.size() - 2 * dropped);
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
  double ms = 0;
  // A nanosecond each, so that stages too short for the clock still share their step.
  std::vector<double> stage_ns(step.stages.size(), 1);
  for (const RunTimes& run : runs) {
    ms += static_cast<double>(run.step_ns.at(index)) / 1e6 / static_cast<double>(runs.size());
    for (size_t i = 0; i < stage_ns.size(); ++i)
      stage_ns[i] += static_cast<double>(run.stage_ns.at(index).at(i));
  }
  const double all_stages = std::accumulate(stage_ns.begin(), stage_ns.end(), 0.0);
  for (size_t i = 0; i < stage_ns.size(); ++i) {
    profile.node_ms[step.stages[i].node] += ms * stage_ns[i] / all_stages;
  }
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

    Allowance allowance(options.budget, default_seconds, options.progress, "profiling");
    std::vector<double> plain_ms;
    std::vector<RunTimes> runs;
    do {
      plain_ms.push_back(time_run(subject, inputs));
      runs.push_back(unwrap(subject.session().profile(inputs, subject.method().name)));
    } while (allowance.another() && runs.size() < most_runs_kept);
    result.runs = allowance.runs();
    result.total_ms = median(plain_ms);

    const std::span<const RunTimes> middle = middle_runs(runs);
    result.typical_run = middle[middle.size() / 2];
    result.node_ms.resize(result.plan.optimized.nodes.size());
    for (size_t step = 0; step < result.plan.steps.size(); ++step) add_step(result, step, middle);

    result.findings = find_speed_faults(result);
    for (Finding& finding : find_scale_faults(subject, result.plan.optimized, inputs)) {
      result.findings.push_back(std::move(finding));
    }
    if (auto finding = find_misleading_name(subject.path(), result.plan.precision)) {
      result.findings.push_back(std::move(*finding));
    }
    rank(result.findings);
    return result;
  });
}

}  // namespace sprat::measure
