#pragma once

#include "sprat/measure/finding.h"
#include "sprat/measure/subject.h"

namespace sprat::measure {

// How long to measure. With both limits the first one reached counts; with neither, each tool has a default.
struct Budget {
  std::optional<int64_t> runs;
  std::optional<double> seconds;
  std::optional<int64_t> warmup;  // Untimed runs after the first. The default is until the time is steady.
};

struct BenchOptions {
  Budget budget;
  double pace_ms = 0;  // Start a run this often and sleep in between, as an app does. 0 runs back to back.
  Progress progress;
};

struct Latency {
  double min = 0;
  double median = 0;
  double mean = 0;
  double trimmed_mean = 0;  // Without the fastest and the slowest tenth.
  double p90 = 0;
  double p99 = 0;
  double max = 0;
};

// What the timed calls spent on getting ready to run. The counts are totals, and the times are means by call.
struct Overhead {
  int64_t calls = 0;
  int64_t plans = 0;
  int64_t bindings = 0;
  double planning_ms = 0;
  double binding_ms = 0;
};

// First calls with a shape, or with data that decides a size, each against the same call made again at once.
struct NewShapes {
  int64_t count = 0;
  double new_ms = 0;  // The mean, as is the next.
  double repeated_ms = 0;
  double median_ratio = 1;  // Of the pairs, so it leaves out a rare new plan.

  double ratio() const { return new_ms / repeated_ms; }
};

struct Benchmark {
  Setup setup;
  Startup startup;
  int64_t warmup_runs = 0;
  int64_t runs = 0;
  Latency latency_ms;
  std::vector<double> samples_ms;  // In order of time. Evenly thinned beyond a million runs.
  size_t peak_rss_bytes = 0;
  size_t pss_bytes = 0;  // The proportional set size, which is what Android counts.
  double pace_ms = 0;
  bool interrupted = false;
  std::vector<std::string> warnings;
  Overhead overhead;
  std::optional<NewShapes> new_shapes;  // If sizes vary, and the runs are not paced.
  std::vector<Finding> findings;
};

// Goes round the samples, or the sizes of the chosen ranges, in a seeded order.
Result<Benchmark> bench(Subject& subject, const Samples& samples = {}, const BenchOptions& options = {});

// One file's benchmark, or why there is none.
struct BenchEntry {
  std::filesystem::path path;
  Result<Benchmark> result = Error{};
  double load_ms = 0;
  size_t pss_added_bytes = 0;
  int load_status = 0;  // The error code that ExecuTorch would give, or 0.
};

BenchEntry bench_file(const std::filesystem::path& path, const SubjectOptions& subject_options,
                      const Samples& samples = {}, const BenchOptions& options = {});

}  // namespace sprat::measure
