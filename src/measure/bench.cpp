#include "sprat/measure/bench.h"

#include <algorithm>
#include <thread>

#include "base/failure.h"
#include "measure/findings.h"
#include "measure/minibench.h"
#include "measure/statistics.h"
#include "measure/system.h"
#include "measure/timing.h"

namespace sprat::measure {
namespace {

constexpr double default_bench_seconds = 2;

// Keeps every run's time until there are too many, and from then on every second, fourth, ... one.
class SampleLog {
 public:
  void add(double ms) {
    if (seen_++ % stride_ != 0) return;
    samples.push_back(ms);
    if (samples.size() < capacity) return;
    for (size_t i = 0; i < capacity / 2; ++i) samples[i] = samples[2 * i];
    samples.resize(capacity / 2);
    stride_ *= 2;
  }

  std::vector<double> samples;

 private:
  static constexpr size_t capacity = size_t{1} << 20;
  size_t seen_ = 0;
  size_t stride_ = 1;
};

void measure_latency(Subject& subject, std::span<const Tensor> inputs, const BenchOptions& options,
                     Benchmark& result) {
  Allowance allowance(options.budget, default_bench_seconds, options.progress, "measuring");
  SampleLog log;
  int64_t late = 0;
  double previous_ms = 0;
  do {
    if (options.pace_ms > previous_ms) {
      std::this_thread::sleep_for(std::chrono::duration<double, std::milli>(options.pace_ms - previous_ms));
    }
    previous_ms = time_run(subject, inputs);
    log.add(previous_ms);
    if (options.pace_ms > 0 && previous_ms > options.pace_ms) ++late;
  } while (allowance.another());

  result.runs = allowance.runs();
  result.interrupted = allowance.interrupted();
  result.samples_ms = std::move(log.samples);
  result.latency_ms = summarize(result.samples_ms);
  result.warnings = stability_warnings(result.samples_ms);
  if (late > 0) {
    result.warnings.push_back(
        fmt::format("{} of {} runs took longer than the pace of {} ms", late, result.runs, options.pace_ms));
  }
  if (result.interrupted) result.warnings.push_back(fmt::format("interrupted after {} runs", result.runs));
}

}  // namespace

Result<Benchmark> bench(Subject& subject, const Samples& samples, const BenchOptions& options) {
  return guarded({}, [&] {
    const std::vector<Tensor> inputs = first_inputs(subject, samples);
    unwrap(subject.run(inputs));
    Benchmark result{.startup = subject.startup(), .pace_ms = options.pace_ms};
    result.warmup_runs = warm_up(subject, inputs, options.budget, options.progress);
    // Before the samples and the plan's description take memory of their own.
    result.peak_rss_bytes = std::max(
        peak_resident_bytes(), result.startup.resident_before_bytes + result.startup.memory_added_bytes);
    result.pss_bytes = proportional_bytes();
    measure_latency(subject, inputs, options, result);
    result.setup = setup_of(subject, unwrap(subject.describe(inputs)), inputs, samples);
    if (const auto finding = find_misleading_name(subject, result.setup.precision)) {
      result.warnings.insert(result.warnings.begin(), finding->title);
    }
    return result;
  });
}

BenchEntry bench_file(const std::filesystem::path& path, const SubjectOptions& subject_options,
                      const Samples& samples, const BenchOptions& options) {
  reset_peak_resident();
  const size_t pss_before = proportional_bytes();
  const Stopwatch watch;
  Result<Subject> subject = Subject::load(path, subject_options);
  BenchEntry entry{.path = path, .load_ms = subject ? subject->startup().load_ms : watch.ms()};
  entry.result = subject ? bench(*subject, samples, options) : subject.error();
  if (entry.result) {
    entry.pss_added_bytes = std::max(entry.result->pss_bytes, pss_before) - pss_before;
  } else {
    entry.load_status = executorch_status(entry.result.error(), path, subject ? &subject->method() : nullptr);
  }
  return entry;
}

}  // namespace sprat::measure
