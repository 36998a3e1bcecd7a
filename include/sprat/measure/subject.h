// What every measurement starts from: a model loaded against the clock, and inputs for it.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sprat/accuracy.h"
#include "sprat/sprat.h"

namespace sprat::measure {

// The sizes that one axis of a chosen shape takes in turn.
struct SizeRange {
  int axis = 0;
  int64_t first = 0;
  int64_t step = 1;
  int64_t count = 1;
};

// The shape to use where the file leaves one open. An empty name means the next input that is dynamic.
struct ShapeChoice {
  std::string input;
  Shape shape;  // With each range at its largest.
  // For `bench`, `compare` and `profile`. Ranges of equally many sizes move together.
  std::vector<SizeRange> ranges;
};

struct SubjectOptions {
  LoadOptions load;
  SessionOptions session;
  std::string method;
  std::vector<ShapeChoice> shapes;
  // The file's bytes, if they are in memory. The path then only names the model.
  std::shared_ptr<const std::string> content;
  // The process also holds another program, such as Python. Memory then counts from just before loading.
  bool hosted = false;
};

// The model alone, from `options.content` or else from the path.
Result<Model> load_model(const std::filesystem::path& path, const SubjectOptions& options);

struct Startup {
  double load_ms = 0;   // Opening the file and starting the threads.
  double first_ms = 0;  // The first run, which plans and packs the weights.
  size_t resident_before_bytes = 0;
  size_t memory_added_bytes = 0;  // The most that loading and the first run added to resident memory.
};

// One method of one file, ready to run. Loading and first running it reset the process's peak-memory mark.
class Subject {
 public:
  static Result<Subject> load(const std::filesystem::path& path, const SubjectOptions& options = {});

  const std::filesystem::path& path() const { return path_; }
  const SubjectOptions& options() const { return options_; }
  const Model& model() const { return model_; }
  const MethodInfo& method() const { return *method_; }
  Session& session() { return session_; }
  const Startup& startup() const { return startup_; }
  void choose_shapes(std::vector<ShapeChoice> shapes) { options_.shapes = std::move(shapes); }

  // Fails if the method needs an operator, a backend or a data file that is not here.
  Result<void> check_runnable() const;
  Result<std::span<const Tensor>> run(std::span<const Tensor> inputs);
  // Runs first if nothing has, so that `first_ms` always includes planning.
  Result<PlanInfo> describe(std::span<const Tensor> inputs);

 private:
  Subject(Model model, Session session) : model_(std::move(model)), session_(std::move(session)) {}

  Model model_;
  Session session_;
  const MethodInfo* method_ = nullptr;
  std::filesystem::path path_;
  SubjectOptions options_;
  Startup startup_;
  size_t resident_after_load_ = 0;  // Above what was resident before.
  bool has_run_ = false;
};

// Each input's shape: the chosen one, or else the file's, at its upper bounds. May hold open dimensions.
Result<std::vector<Shape>> input_shapes(const Subject& subject);

// The same inputs every time: a bundled file's own, or else normal noise for real values, valid ids for
// integers that index a table, and ones for other integers. Runs the model if it has integer inputs.
Result<std::vector<Tensor>> seeded_inputs(Subject& subject);

// The user's inputs, read on demand for the model that asks. With a count of 0, seeded inputs are used.
struct Samples {
  size_t count = 0;
  std::function<Result<std::vector<Tensor>>(size_t index, const Subject& subject)> read;
  Labels labels = {};
};

// Called between runs. Return false to stop early; the result then holds what has been measured.
using Progress = std::function<bool(std::string_view activity, double fraction)>;

// The conditions of a measurement.
struct Setup {
  std::filesystem::path path;
  std::string method;
  std::string precision;
  std::string cpu;
  Isa isa = Isa::scalar;
  int threads = 1;
  // The runs go round `input_count` inputs. `input_shapes`, `macs` and `arena_bytes` are those of the one
  // nearest to the mean in size.
  std::vector<Shape> input_shapes;
  bool given_inputs = false;
  int64_t macs = 0;
  size_t file_bytes = 0;
  size_t arena_bytes = 0;
  size_t input_count = 1;
  std::vector<std::string> shape_ranges;  // For each input, as in "1x8..128". Empty if no shape varies.
};

}  // namespace sprat::measure
