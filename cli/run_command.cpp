#include <algorithm>
#include <cmath>

#include "console.h"
#include "failure.h"
#include "files.h"
#include "inputs.h"
#include "json.h"
#include "npy.h"
#include "output.h"
#include "sprat/measure/closeness.h"

namespace sprat::cli {
namespace {

constexpr double default_relative_tolerance = 1e-4;

struct Case {
  std::vector<Tensor> inputs;
  std::vector<std::optional<Tensor>> expected;
};

std::vector<Case> cases_for(measure::Subject& subject, const Options& options) {
  const MethodInfo& method = subject.method();
  const std::vector<std::optional<Tensor>> expected = read_expected(options.expect, method);
  const measure::Samples samples = samples_from(options);
  if (samples.count > 1)
    stop_for_usage("run takes one sample, and the folder holds {}; name a file", samples.count);
  if (samples.count == 1) return {{take(samples.read(0, subject)), expected}};

  std::vector<Case> cases;
  for (const TestCase& test : method.test_cases) {
    cases.push_back({test.inputs, {test.expected_outputs.begin(), test.expected_outputs.end()}});
    cases.back().expected.resize(expected.size());
  }
  if (!cases.empty() && options.expect.empty()) return cases;
  if (!method.inputs.empty() && cases.empty())
    print_note("no input was given with -i, so seeded ones are used");
  return {{take(measure::seeded_inputs(subject)), expected}};
}

Shape squeezed(const Shape& shape) {
  Shape rest;
  for (const int64_t dim : shape) {
    if (dim != 1) rest.push_back(dim);
  }
  return rest;
}

OutputCheck check_output(const Tensor& output, const Tensor& expected, const TensorInfo& info,
                         std::optional<float> step, std::optional<double> tolerance) {
  if (squeezed(output.shape()) != squeezed(expected.shape())) {
    stop(Code::invalid_input, "output '{}' has shape {}, and the expected array has shape {}", info.name,
         to_string(output.shape()), to_string(expected.shape()));
  }
  measure::Closeness closeness;
  check(closeness.add(take(measure::real_values(expected, info.quantization)),
                      take(measure::real_values(output, info.quantization))));
  if (step) {
    // Two dequantized values that are one step apart differ by a little more or less than the step.
    const double steps = std::round(100 * closeness.max_difference() / *step) / 100;
    return {OutputCheck::Unit::steps, steps, tolerance.value_or(1)};
  }
  if (!is_float(output.dtype()))
    return {OutputCheck::Unit::absolute, closeness.max_difference(), tolerance.value_or(0)};
  // Half precision cannot hold 1e-4.
  const double usual = output.dtype() == DType::float16    ? 2e-3
                       : output.dtype() == DType::bfloat16 ? 2e-2
                                                           : default_relative_tolerance;
  return {OutputCheck::Unit::relative, closeness.relative_error(), tolerance.value_or(usual)};
}

RunReport run_case(measure::Subject& subject, const Case& test, const Options& options) {
  const MethodInfo& method = subject.method();
  std::optional<PlanInfo> plan;
  if (std::any_of(test.expected.begin(), test.expected.end(),
                  [](const auto& each) { return each.has_value(); })) {
    plan = take(subject.session().describe(test.inputs, method.name));
  }
  const std::span<const Tensor> outputs = take(subject.run(test.inputs));
  RunReport report;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const TensorInfo& info = method.outputs[i];
    const Tensor stored = take(outputs[i].clone());
    report.push_back({info, options.raw ? stored : take(measure::real_values(stored, info.quantization))});
    if (!info.quantization && !info.quantization_note.empty() && !options.raw) {
      print_warning(fmt::format("'{}' is shown as stored: {}", info.name, info.quantization_note));
    }
    if (!test.expected[i]) continue;
    report.back().check = check_output(stored, *test.expected[i], info,
                                       measure::output_step(method, *plan, i), options.tolerance);
  }
  return report;
}

void add_labels(RunReport& report, const Options& options) {
  const std::vector<std::string> labels = read_lines(options.labels);
  std::string shapes;
  for (OutputReport& output : report) {
    shapes += (shapes.empty() ? "" : ", ") + to_string(output.values.shape());
    if (labels.empty() || output.values.elements() != std::ssize(labels)) continue;
    const Tensor scores = take(measure::real_values(output.values, output.info.quantization));
    output.top = top_classes(scores, labels, static_cast<size_t>(options.top));
    return;
  }
  stop(Code::invalid_input, "{}: it has {} labels, and no output has that many scores: {}", options.labels,
       labels.size(), shapes);
}

void write_outputs(const RunReport& report, const std::filesystem::path& folder) {
  std::vector<std::string> contents;
  for (const OutputReport& output : report) contents.push_back(encode_npy(output.values));
  std::vector<OutputFile> files;
  for (size_t i = 0; i < contents.size(); ++i)
    files.push_back({folder / fmt::format("output{}.npy", i), contents[i]});
  make_folder(folder);
  write_files(files);
}

std::optional<Error> first_mismatch(const std::vector<RunReport>& runs, const Options& options) {
  for (const RunReport& run : runs) {
    for (const OutputReport& output : run) {
      if (!output.check || output.check->passed()) continue;
      return Error{Code::invalid_input, fmt::format("{}: output '{}' is not as expected: {}", options.model,
                                                    output.info.name, to_text(*output.check))};
    }
  }
  return {};
}

}  // namespace

int run_command(const Options& options) {
  measure::Subject subject = take(measure::Subject::load(options.model, options.subject));
  check(subject.check_runnable());
  for (const std::string& warning : subject.model().info().warnings) print_warning(warning);

  std::vector<RunReport> runs;
  for (const Case& test : cases_for(subject, options)) runs.push_back(run_case(subject, test, options));
  if (!options.labels.empty()) {
    for (RunReport& run : runs) add_labels(run, options);
  }
  if (!options.output_folder.empty()) write_outputs(runs.front(), options.output_folder);

  const std::optional<Error> mismatch = first_mismatch(runs, options);
  if (options.json) print(to_json(runs, mismatch));
  for (size_t i = 0; i < runs.size() && !options.json; ++i) {
    if (runs.size() > 1) print(fmt::format("Test case {} of {}\n", i + 1, runs.size()));
    for (const OutputReport& output : runs[i]) print(to_text(output));
  }
  if (mismatch) print_error(*mismatch);
  return mismatch ? status_failed : 0;
}

}  // namespace sprat::cli
