#include "sprat/measure/bench.h"

#include <algorithm>
#include <set>
#include <thread>

#include "base/failure.h"
#include "base/system.h"
#include "measure/findings.h"
#include "measure/minibench.h"
#include "measure/statistics.h"
#include "measure/timing.h"
#include "timing/interleaving.h"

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

// Times the first call with each shape against the same call made again at once, so that both meet the
// machine in the same state. Where the shapes are all alike, each input counts as new, since its data may
// decide sizes.
class NewShapeLog {
 public:
  explicit NewShapeLog(const Workload& workload) {
    const bool shapes_vary = workload.shapes_vary();
    std::set<std::vector<std::string>> seen;
    for (size_t i = 0; i < workload.size(); ++i) {
      std::vector<std::string> shapes;
      for (const Shape& shape : workload.shapes(i)) shapes.push_back(to_string(shape));
      is_new_.push_back((seen.insert(shapes).second || !shapes_vary) && i > 0);
    }
  }

  bool is_new(size_t input) const { return is_new_[input]; }

  void add(size_t input, double new_ms, double repeated_ms) {
    is_new_[input] = false;
    new_ms_ += new_ms;
    repeated_ms_ += repeated_ms;
    ratios_.push_back(new_ms / repeated_ms);
  }

  std::optional<NewShapes> result() const {
    if (ratios_.empty()) return {};
    const auto count = static_cast<double>(ratios_.size());
    return NewShapes{std::ssize(ratios_), new_ms_ / count, repeated_ms_ / count, median(ratios_)};
  }

 private:
  std::vector<bool> is_new_;
  double new_ms_ = 0;
  double repeated_ms_ = 0;
  std::vector<double> ratios_;
};

void measure_latency(Subject& subject, const Workload& workload, const BenchOptions& options,
                     Benchmark& result) {
  Caller caller(subject, workload);
  NewShapeLog new_shapes(workload);
  const auto time_call = [&] {
    const Stopwatch watch;
    caller.call();
    return watch.ms();
  };
  Allowance allowance(options.budget, default_bench_seconds, options.progress, "measuring", workload.size());
  SampleLog log;
  int64_t late = 0;
  double previous_ms = 0;
  do {
    if (options.pace_ms > previous_ms) {
      std::this_thread::sleep_for(std::chrono::duration<double, std::milli>(options.pace_ms - previous_ms));
    }
    if (const size_t input = caller.next(); options.pace_ms == 0 && new_shapes.is_new(input)) {
      const double new_ms = timing::unpreempted_ms([&] { previous_ms = time_call(); });
      new_shapes.add(input, new_ms, timing::unpreempted_ms([&] { time_run(subject, workload[input]); }));
    } else {
      previous_ms = time_call();
    }
    log.add(previous_ms);
    if (options.pace_ms > 0 && previous_ms > options.pace_ms) ++late;
  } while (allowance.another());

  result.runs = allowance.runs();
  result.interrupted = allowance.interrupted();
  result.samples_ms = std::move(log.samples);
  result.latency_ms = summarize(result.samples_ms);
  result.overhead = caller.overhead();
  result.findings = find_overhead(subject, caller, result.overhead, result.latency_ms.mean);
  if (caller.sizes_vary()) {
    result.new_shapes = new_shapes.result();
  } else {
    result.warnings = stability_warnings(result.samples_ms);
  }
  result.warnings.insert(result.warnings.end(), workload.warnings().begin(), workload.warnings().end());
  if (late > 0) {
    result.warnings.push_back(
        fmt::format("{} of {} runs took longer than the pace of {} ms", late, result.runs, options.pace_ms));
  }
  if (result.interrupted) result.warnings.push_back(fmt::format("interrupted after {} runs", result.runs));
}

}  // namespace

Result<Benchmark> bench(Subject& subject, const Samples& samples, const BenchOptions& options) {
  return guarded({}, [&] {
    const Workload workload(subject, samples);
    // An app holds one input at a time, and has no part in reading the others.
    const size_t held_bytes = workload.total_bytes() - workload.bytes(0);
    if (workload.size() > 1) reset_peak_resident();
    Benchmark result{.startup = subject.startup(), .pace_ms = options.pace_ms};
    result.warmup_runs = warm_up(subject, workload[0], options.budget, options.progress);
    const auto read_memory = [&] {
      const auto own = [&](size_t bytes) { return bytes - std::min(bytes, held_bytes); };
      result.peak_rss_bytes = std::max(own(peak_resident_bytes()), result.startup.resident_before_bytes +
                                                                       result.startup.memory_added_bytes);
      if (subject.options().hosted) result.peak_rss_bytes -= result.startup.resident_before_bytes;
      result.pss_bytes = own(proportional_bytes());
    };
    // Before the times and the plan's description take memory of their own, unless later inputs need more.
    read_memory();
    measure_latency(subject, workload, options, result);
    if (result.overhead.plans + result.overhead.bindings > 0) read_memory();
    result.setup = workload.setup(subject, unwrap(subject.describe(workload[workload.typical()])));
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
    if (subject_options.hosted) entry.result->pss_bytes = entry.pss_added_bytes;
  } else {
    entry.load_status = executorch_status(entry.result.error(), path, subject ? &subject->method() : nullptr);
  }
  return entry;
}

}  // namespace sprat::measure
