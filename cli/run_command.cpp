#include <algorithm>

#include "console.h"
#include "data/files.h"
#include "data/inputs.h"
#include "failure.h"
#include "json.h"
#include "options.h"
#include "saved_outputs.h"
#include "sprat/measure/closeness.h"

namespace sprat::cli {
namespace {

struct Case {
  std::vector<Tensor> inputs;
  std::vector<std::optional<Tensor>> expected;
};

std::vector<Case> cases_for(measure::Subject& subject, const Options& options) {
  const MethodInfo& method = subject.method();
  const std::vector<std::optional<Tensor>> expected =
      data::read_expected(options.expect, method, console_log());
  const measure::Samples samples = unwrap(data::open_samples(options.inputs, options.image, console_log()));
  if (samples.count > 1)
    fail_for_usage("run takes one sample, and the folder holds {}; name a file", samples.count);
  if (samples.count == 1) return {{unwrap(samples.read(0, subject)), expected}};

  std::vector<Case> cases;
  for (const TestCase& test : method.test_cases) {
    cases.push_back({test.inputs, {test.expected_outputs.begin(), test.expected_outputs.end()}});
    cases.back().expected.resize(expected.size());
  }
  if (!cases.empty() && options.expect.empty()) return cases;
  if (!method.inputs.empty() && cases.empty())
    print_note("no input was given with -i, so seeded ones are used");
  return {{unwrap(measure::seeded_inputs(subject)), expected}};
}

// Of the outputs with a score for each label, the first that holds probabilities, or else the first.
size_t labelled_output(std::span<const Tensor> outputs, const PlanInfo& plan, size_t labels,
                       const Options& options) {
  std::optional<size_t> first;
  std::string shapes;
  for (size_t i = 0; i < outputs.size(); ++i) {
    shapes += (shapes.empty() ? "" : ", ") + to_string(outputs[i].shape());
    if (labels == 0 || outputs[i].elements() != static_cast<int64_t>(labels)) continue;
    if (plan.imported.scores[i].activation != OutputActivation::none) return i;
    if (!first) first = i;
  }
  if (first) return *first;
  fail(Code::invalid_input, "{}: it has {} labels, and no output has that many scores: {}", options.labels,
       labels, shapes);
}

RunReport run_case(measure::Subject& subject, const Case& test, const Options& options) {
  const MethodInfo& method = subject.method();
  const bool checks = std::ranges::any_of(test.expected, [](const auto& each) { return each.has_value(); });
  const auto has_labels = [](const TensorInfo& output) { return !output.labels.empty(); };
  const PlanInfo plan = checks || !options.labels.empty() || std::ranges::any_of(method.outputs, has_labels)
                            ? unwrap(subject.session().describe(test.inputs, method.name))
                            : PlanInfo();
  const std::span<const Tensor> outputs = unwrap(subject.run(test.inputs));
  RunReport report;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const TensorInfo& info = method.outputs[i];
    const Tensor stored = unwrap(outputs[i].clone());
    report.push_back({info, options.raw ? stored : unwrap(measure::real_values(stored, info.quantization))});
    // Where a file declares no types, they follow the inputs'.
    report.back().info.dtype = stored.dtype();
    if (!info.quantization && !info.quantization_note.empty() && !options.raw) {
      print_warning(fmt::format("'{}' is shown as stored: {}", info.name, info.quantization_note));
    }
    if (options.labels.empty() && has_labels(info) && stored.elements() == std::ssize(info.labels)) {
      // Nobody asked for the ranking, so scores that cannot be ranked are only shown.
      const Result<data::Ranking> ranking = guarded({}, [&] {
        return data::rank_classes(stored, info, plan.imported.scores[i], info.labels,
                                  static_cast<size_t>(options.top));
      });
      if (ranking) report.back().ranking = *ranking;
    }
    if (test.expected[i]) {
      report.back().check = check_output(stored, *test.expected[i], info,
                                         measure::output_step(method, plan, i), options.tolerance);
    } else if (checks) {
      print_note(fmt::format("output '{}' is not checked, as no array is expected of it", info.name));
    }
  }
  if (!options.labels.empty()) {
    const std::vector<std::string> labels = data::read_lines(options.labels);
    const size_t i = labelled_output(outputs, plan, labels.size(), options);
    report[i].ranking = data::rank_classes(outputs[i], method.outputs[i], plan.imported.scores[i], labels,
                                           static_cast<size_t>(options.top));
  }
  return report;
}

std::vector<std::filesystem::path> files_named_in(const std::vector<data::Source>& sources) {
  std::vector<std::filesystem::path> files;
  for (const data::Source& source : sources) files.emplace_back(source.place);
  return files;
}

void write_outputs(const RunReport& report, bool differs, const Options& options) {
  std::vector<std::filesystem::path> sources = files_named_in(options.expect);
  std::vector<Tensor> outputs;
  for (const OutputReport& output : report) {
    // Or the next run would match.
    if (const auto path = output_path(options.output_folder, outputs.size());
        differs && data::is_among(path, sources))
      return print_warning(fmt::format("nothing is written, as {} holds what was expected", path.string()));
    outputs.push_back(output.values);
  }
  for (const std::filesystem::path& input : files_named_in(options.inputs.sources)) sources.push_back(input);
  save_outputs(outputs, options.output_folder, sources);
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
  measure::Subject subject = unwrap(measure::Subject::load(options.model, options.subject));
  unwrap(subject.check_runnable());
  for (const std::string& warning : subject.model().info().warnings) print_warning(warning);

  std::vector<RunReport> runs;
  for (const Case& test : cases_for(subject, options)) runs.push_back(run_case(subject, test, options));
  const std::optional<Error> mismatch = first_mismatch(runs, options);
  if (!options.output_folder.empty()) write_outputs(runs.front(), mismatch.has_value(), options);

  if (options.json) print(to_json(runs, mismatch));
  for (size_t i = 0; i < runs.size() && !options.json; ++i) {
    if (runs.size() > 1) print(fmt::format("Test case {} of {}\n", i + 1, runs.size()));
    for (const OutputReport& output : runs[i]) print(to_text(output));
  }
  if (mismatch) print_error(*mismatch);
  return mismatch ? status_failed : 0;
}

}  // namespace sprat::cli
