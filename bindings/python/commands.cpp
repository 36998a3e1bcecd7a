// The commands, run in this process. Their options go through the command's own parser, so that each is
// checked in one place; models and arrays are attached as they lie in memory.
#include <algorithm>
#include <atomic>
#include <map>
#include <utility>

#include "base/failure.h"
#include "cli/console.h"
#include "cli/program.h"
#include "core.h"

namespace sprat::python {
namespace {

using Kind = cli::Console::Kind;

std::string string_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

// As `main` gets them.
class Arguments {
 public:
  explicit Arguments(const std::vector<nb::bytes>& words) {
    for (const nb::bytes& word : words) words_.push_back(string_of(word));
    for (const std::string& word : words_) pointers_.push_back(word.c_str());
  }
  Arguments(const Arguments&) = delete;

  int count() const { return static_cast<int>(pointers_.size()); }
  const char* const* values() const { return pointers_.data(); }

 private:
  std::vector<std::string> words_ = {"sprat"};
  std::vector<const char*> pointers_;
};

// One run of a command. One thread runs it without ever taking the GIL, which would disturb its timing, while
// another shows the progress and hears Ctrl-C.
class Job {
 public:
  Job(const std::vector<nb::bytes>& words, const nb::bytes& input)
      : arguments_(words), input_(string_of(input)) {}

  void set_model(size_t index, const nb::bytes& content) {
    models_.at(index) = std::make_shared<const std::string>(string_of(content));
  }

  // Of the first model. None if the job is going to fail anyway, and say why.
  nb::list input_names() const {
    const auto read = [&]() -> std::vector<TensorInfo> {
      cli::Options options = cli::parse_command_line(arguments_.count(), arguments_.values()).value();
      attach(options);
      const Model model = unwrap(measure::load_model(options.model, options.subject));
      return unwrap(model.method(options.subject.method))->inputs;
    };
    const Result<std::vector<TensorInfo>> inputs = [&] {
      const nb::gil_scoped_release released;
      return guarded({}, read);
    }();
    nb::list names;
    for (size_t i = 0; inputs && i < inputs->size(); ++i) names.append(text((*inputs)[i].name));
    return names;
  }

  // Each source is a tuple of its kind, the input's name, its place and its content.
  void add_sources(const std::string& role, const nb::list& sources) {
    for (const nb::handle source : sources) datasets_[role].sources.push_back(source_of(source));
  }

  void add_sample(const std::string& role, const nb::list& sources) {
    data::Sample& sample = datasets_[role].samples.emplace_back();
    for (const nb::handle source : sources) sample.push_back(source_of(source));
  }

  int run() {
    const nb::gil_scoped_release released;
    Recorder recorder(*this);
    return cli::execute(arguments_.count(), arguments_.values(),
                        [&](cli::Options& options) { attach(options); });
  }

  void abandon() { abandoned_ = true; }

  // Since the last call: the latest activity and fraction of each stage, and whether to name it in a log.
  nb::list take_progress() {
    const std::lock_guard lock(mutex_);
    nb::list steps;
    for (const Step& step : std::exchange(steps_, {}))
      steps.append(nb::make_tuple(text(step.activity), step.fraction, step.named));
    return steps;
  }

  // Each with its kind.
  nb::list messages() {
    constexpr const char* kinds[] = {"result", "page", "note", "warning", "error"};
    const std::lock_guard lock(mutex_);
    nb::list list;
    for (const auto& [kind, message] : messages_)
      list.append(nb::make_tuple(kinds[static_cast<size_t>(kind)], text(message)));
    return list;
  }

 private:
  struct Step {
    std::string activity;
    double fraction = 0;
    bool named = false;
  };

  class Recorder final : public cli::Console {
   public:
    explicit Recorder(Job& job) : job_(job) {}

    void write(Kind kind, std::string_view message) override {
      const std::lock_guard lock(job_.mutex_);
      job_.messages_.emplace_back(kind, message);
    }
    std::string read_input() override { return job_.input_; }
    measure::Progress start_progress(cli::Stages stages) override {
      return [this, stages](std::string_view activity, double fraction) {
        const auto stage = [](std::string_view words) { return words.substr(0, words.find(',')); };
        const std::lock_guard lock(job_.mutex_);
        std::vector<Step>& steps = job_.steps_;
        if (steps.empty() || stage(steps.back().activity) != stage(activity)) steps.emplace_back();
        steps.back().activity = activity;
        steps.back().fraction = std::clamp(fraction, 0.0, 1.0);
        steps.back().named = stages == cli::Stages::named;
        return !abandoned();
      };
    }
    bool interrupted() const override { return abandoned(); }
    bool abandoned() const override { return job_.abandoned_; }
    bool shows_pages() const override { return true; }

   private:
    Job& job_;
  };

  data::Source source_of(nb::handle tuple) {
    const auto kind = nb::cast<std::string>(tuple[0]);
    data::Source source = {nb::cast<std::string>(tuple[1]), string_of(nb::cast<nb::bytes>(tuple[2]))};
    const nb::object content = tuple[3];
    if (kind == "numbers") source.content = data::Source::Numbers();
    if (kind == "bytes")
      source.content = std::make_shared<const std::string>(string_of(nb::cast<nb::bytes>(content)));
    if (kind == "array") source.content = borrow(content, held_);
    if (kind == "arrays") {
      auto& arrays = source.content.emplace<data::Source::Arrays>();
      for (const auto& [name, array] : nb::cast<nb::dict>(content))
        arrays.emplace_back(nb::cast<std::string>(name), borrow(array, held_));
    }
    return source;
  }

  void attach(cli::Options& options) const {
    options.subject.hosted = true;
    options.subject.content = models_[0];
    options.other_content = models_[1];
    for (const auto& [role, given] : datasets_) {
      data::Dataset& dataset = role == "calibration"  ? options.calibration
                               : role == "validation" ? options.validation
                                                      : options.inputs;
      dataset.sources.insert(dataset.sources.begin(), given.sources.begin(), given.sources.end());
      dataset.samples = given.samples;
    }
  }

  Arguments arguments_;
  std::string input_;
  std::array<data::Source::Bytes, 2> models_;
  std::vector<Array> held_;
  std::map<std::string, data::Dataset> datasets_;

  std::atomic<bool> abandoned_ = false;
  std::mutex mutex_;  // For the two lists.
  std::vector<Step> steps_;
  std::vector<std::pair<Kind, std::string>> messages_;
};

int run_program(const std::vector<nb::bytes>& words) {
  const Arguments arguments(words);
  const nb::gil_scoped_release released;
  return cli::run_program(arguments.count(), arguments.values(),
                          [](cli::Options& options) { options.subject.hosted = true; });
}

}  // namespace

void bind_commands(nb::module_& module) {
  module.def("run_program", run_program);
  nb::class_<Job>(module, "Job")
      .def(nb::init<const std::vector<nb::bytes>&, const nb::bytes&>())
      .def("set_model", &Job::set_model)
      .def("input_names", &Job::input_names)
      .def("add_sources", &Job::add_sources)
      .def("add_sample", &Job::add_sample)
      .def("run", &Job::run)
      .def("abandon", &Job::abandon)
      .def("take_progress", &Job::take_progress)
      .def("messages", &Job::messages);
}

}  // namespace sprat::python
