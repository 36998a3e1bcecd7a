#include "measure/timing.h"

#include <algorithm>
#include <limits>

#include "base/failure.h"
#include "measure/statistics.h"

namespace sprat::measure {

Allowance::Allowance(const Budget& budget, double default_seconds, Progress progress, std::string activity)
    : budget_(budget),
      default_seconds_(default_seconds),
      progress_(std::move(progress)),
      activity_(std::move(activity)) {}

bool Allowance::another(int64_t runs_made) {
  runs_ += runs_made;
  const auto runs = static_cast<double>(runs_);
  const double seconds = watch_.ms() / 1000;
  double done = 0;
  if (budget_.runs) done = runs / static_cast<double>(*budget_.runs);
  if (budget_.seconds) done = std::max(done, seconds / *budget_.seconds);
  if (!budget_.runs && !budget_.seconds) {
    constexpr double fewest_runs = 10, longest_stretch = 10;
    const double elapsed = seconds / default_seconds_;
    done = std::max(std::min(elapsed, runs / fewest_runs), elapsed / longest_stretch);
  }
  interrupted_ = done < 1 && progress_ && !progress_(activity_, done);
  return done < 1 && !interrupted_;
}

std::vector<Tensor> first_inputs(Subject& subject, const Samples& samples) {
  if (const Result<void> runnable = subject.check_runnable(); !runnable) throw Failure(runnable.error());
  return unwrap(samples.count > 0 ? samples.read(0, subject) : seeded_inputs(subject));
}

Setup setup_of(Subject& subject, const PlanInfo& plan, std::span<const Tensor> inputs,
               const Samples& samples) {
  Setup setup{.path = subject.path(),
              .method = subject.method().name,
              .precision = plan.precision,
              .cpu = this_cpu().name,
              .isa = subject.session().isa(),
              .threads = subject.session().threads(),
              .given_inputs = samples.count > 0,
              .macs = plan.macs,
              .file_bytes = subject.model().info().file_bytes,
              .arena_bytes = plan.arena_bytes};
  for (const Tensor& input : inputs) setup.input_shapes.push_back(input.shape());
  return setup;
}

double time_run(Subject& subject, std::span<const Tensor> inputs) {
  const Stopwatch watch;
  unwrap(subject.run(inputs));
  return watch.ms();
}

int64_t warm_up(Subject& subject, std::span<const Tensor> inputs, const Budget& budget,
                const Progress& progress) {
  constexpr double window_ms = 25, longest_seconds = 1, steady_within = 0.02;
  constexpr size_t window_runs = 3;
  if (budget.warmup == 0) return 0;
  const Budget limit = budget.warmup ? Budget{.runs = budget.warmup} : Budget{.seconds = longest_seconds};
  Allowance allowance(limit, 0, progress, "warming up");
  double previous = std::numeric_limits<double>::infinity();
  std::vector<double> window;
  Stopwatch watch;
  do {
    window.push_back(time_run(subject, inputs));
    if (window.size() < window_runs || watch.ms() < window_ms) continue;
    const double latest = median(window);
    if (!budget.warmup && latest > previous * (1 - steady_within)) return allowance.runs() + 1;
    previous = latest;
    window.clear();
    watch = {};
  } while (allowance.another());
  return allowance.runs();
}

}  // namespace sprat::measure
