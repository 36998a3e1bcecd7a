#include "sprat/measure/subject.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/system.h"
#include "measure/timing.h"
#include "sprat/measure/generation.h"

namespace sprat::measure {
namespace {

size_t growth(size_t before, size_t after) { return after > before ? after - before : 0; }

}  // namespace

size_t peak_resident_bytes() { return sprat::peak_resident_bytes(); }

Result<Model> load_model(const std::filesystem::path& path, const SubjectOptions& options) {
  return options.content ? Model::load_from_memory(std::as_bytes(std::span(*options.content)), options.load)
                         : Model::load(path, options.load);
}

Result<Subject> Subject::load(const std::filesystem::path& path, const SubjectOptions& options) {
  reset_peak_resident();
  const size_t resident_before = resident_bytes();
  const Stopwatch watch;
  Result<Model> model = load_model(path, options);
  if (!model) return model.error();
  const Result<const MethodInfo*> method = model->method(options.method);
  if (!method) return method.error();
  Result<Session> session = Session::create(*model, options.session);
  if (!session) return session.error();
  // An app goes on in float32, but a measurement would be of something else than was asked for.
  if (options.session.fp16 && !session->fp16()) {
    return Error{
        Code::invalid_option,
        fmt::format("{} has no fp16 arithmetic with {}. It takes an Arm core such as a Cortex-A55 or A76",
                    this_cpu().name, name_of(session->isa()))};
  }

  Subject subject(*std::move(model), *std::move(session));
  subject.startup_.load_ms = watch.ms();
  subject.startup_.resident_before_bytes = resident_before;
  subject.startup_.memory_added_bytes = growth(resident_before, peak_resident_bytes());
  subject.resident_after_load_ = growth(resident_before, resident_bytes());
  subject.method_ = *method;
  subject.path_ = path;
  subject.options_ = options;
  return subject;
}

Result<void> Subject::check_runnable() const {
  if (!method_->blocker) return {};
  return Error{method_->blocker->code, path_.string() + ": " + method_->blocker->message};
}

Result<std::span<const Tensor>> Subject::run(std::span<const Tensor> inputs) {
  if (has_run_) return session_.run(inputs, method_->name);

  // Memory that the caller took since loading, for inputs or another model, is not this model's.
  reset_peak_resident();
  const size_t resident_before = resident_bytes();
  const Stopwatch watch;
  Result<std::span<const Tensor>> outputs = session_.run(inputs, method_->name);
  startup_.first_ms = watch.ms();
  const size_t added = resident_after_load_ + growth(resident_before, peak_resident_bytes());
  startup_.memory_added_bytes = std::max(startup_.memory_added_bytes, added);
  has_run_ = outputs.ok();
  return outputs;
}

Result<PlanInfo> Subject::describe(std::span<const Tensor> inputs) {
  if (!has_run_) {
    if (const auto outputs = run(inputs); !outputs) return outputs.error();
  }
  return session_.describe(inputs, method_->name);
}

}  // namespace sprat::measure
