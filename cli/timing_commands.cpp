// bench, compare and profile.
#include "console.h"
#include "data/files.h"
#include "data/source.h"
#include "failure.h"
#include "options.h"
#include "output.h"
#include "sprat/measure/report.h"

namespace sprat::cli {
namespace {

measure::Samples samples_from(const Options& options) {
  return unwrap(data::open_samples(options.inputs, options.image, console_log()));
}

template <class Report>
void print_report(const Report& report, const Options& options) {
  print(options.json ? measure::to_json(report) : measure::to_text(report));
}

// The page, if it is asked for, and with it one other file, if that has a path.
template <class Report>
void write_reports(const Report& report, const Options& options, const OutputFile& other = {}) {
  const std::string page = options.html.empty() && !console().shows_pages() ? "" : measure::to_html(report);
  console().write(Console::Kind::page, page);
  std::vector<OutputFile> files = {{options.html, page}, other};
  std::erase_if(files, [](const OutputFile& file) { return file.path.empty(); });
  write_files(files);
}

std::vector<std::filesystem::path> models_in(const std::string& folder) {
  auto paths = data::files_in(folder, {".pte", ".bpte", ".onnx", ".tflite", ".pt", ".ptl"});
  if (paths.empty())
    fail(Code::not_found, "{}: the folder holds no .pte, .bpte, .onnx, .tflite, .pt or .ptl file", folder);
  return paths;
}

}  // namespace

int bench_command(const Options& options) {
  if (!options.text.tokenizer.empty()) return bench_text_command(options);
  const bool folder = !options.subject.content && data::is_folder(options.model);
  const measure::Samples samples = samples_from(options);
  const measure::BenchOptions bench_options{options.budget, options.pace_ms, start_progress()};
  std::vector<measure::BenchEntry> entries;
  int status = 0;
  for (const auto& path :
       folder ? models_in(options.model) : std::vector<std::filesystem::path>{options.model}) {
    const auto& entry =
        entries.emplace_back(measure::bench_file(path, options.subject, samples, bench_options));
    if (entry.result) {
      const std::string place = folder ? path.filename().string() + ": " : "";
      for (const std::string& warning : entry.result->warnings) print_warning(place + warning);
      // A folder's table has no room for findings.
      for (const measure::Finding& finding : entry.result->findings) {
        if (folder) print_warning(place + finding.title);
      }
    } else if (folder) {
      print_error(entry.result.error());
      status = status_failed;
    }
    if (interrupted()) break;
  }

  const std::span<const measure::BenchEntry> all = entries;
  write_reports(all, options, {options.minibench, measure::to_minibench(all)});
  if (folder) {
    print_report(all, options);
  } else {
    print_report(unwrap(std::move(entries[0].result)), options);
  }
  return status;
}

int compare_command(const Options& options) {
  measure::SubjectOptions subject = options.subject;
  subject.session.seed = 0;  // Random operators must draw alike in both.
  subject.session.fp16 = false;
  measure::Subject a = unwrap(measure::Subject::load(options.model, subject));
  subject.session.fp16 = options.subject.session.fp16;
  subject.content = options.other_content;
  measure::Subject b = unwrap(measure::Subject::load(options.other_model, subject));
  data::Dataset inputs = options.inputs;
  if (!options.labels.empty()) inputs.labels = data::parse_source(options.labels);
  const measure::Samples samples = unwrap(data::open_comparison(inputs, a, b, options.image, console_log()));
  const measure::Comparison comparison =
      unwrap(measure::compare(a, b, samples, {options.budget, start_progress()}));
  for (const measure::Finding& finding : comparison.findings) {
    if (finding.kind == measure::Finding::Kind::label) print_warning(finding.title);
  }
  for (const std::string& warning : comparison.warnings) print_warning(warning);
  write_reports(comparison, options);
  print_report(comparison, options);
  return 0;
}

int profile_command(const Options& options) {
  const measure::Samples samples = samples_from(options);
  measure::Subject subject = unwrap(measure::Subject::load(options.model, options.subject));
  const measure::Profile profile =
      unwrap(measure::profile(subject, samples, {options.budget, start_progress()}));
  for (const std::string& warning : profile.warnings) print_warning(warning);
  write_reports(profile, options, {options.trace, measure::to_trace(profile)});
  print_report(profile, options);
  return 0;
}

}  // namespace sprat::cli
