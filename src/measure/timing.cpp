#include "measure/timing.h"

#include <algorithm>
#include <limits>

#include "base/failure.h"
#include "measure/statistics.h"

namespace sprat::measure {

Allowance::Allowance(const Budget& budget, double default_seconds, Progress progress, std::string activity,
                     size_t inputs)
    : budget_(budget),
      default_seconds_(default_seconds),
      fewest_runs_(static_cast<double>(std::max<size_t>(inputs, 10))),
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
    constexpr double longest_stretch = 10;
    const double elapsed = seconds / default_seconds_;
    done = std::max(std::min(elapsed, runs / fewest_runs_), elapsed / longest_stretch);
  }
  interrupted_ = done < 1 && progress_ && !progress_(activity_, done);
  return done < 1 && !interrupted_;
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
