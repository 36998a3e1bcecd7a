#include <fmt/format.h>

#include <algorithm>

#include "measure/findings.h"
#include "measure/text.h"

namespace sprat::measure {
namespace {

constexpr double overhead_share = 0.10;
// Fewer are what a session makes once: when a dimension first varies, and when sizes grow far.
constexpr int64_t recurring_plans = 3;

// Whether calls planned just when this dimension had a size that was not among the last `kept` of their
// session.
bool explains_plans(const Caller& caller, size_t input, int axis, size_t kept) {
  constexpr double least_share = 0.8;
  std::vector<int64_t> recent;  // The latest last.
  double both = 0, either = 0;
  for (const Caller::Visit& visit : caller.visits()) {
    const Shape& shape = caller.workload()[visit.input][input].shape();
    const int64_t size = axis < shape.rank() ? shape[axis] : -1;
    if (visit.input == 0) recent.clear();
    const bool is_new = std::erase(recent, size) == 0;
    recent.push_back(size);
    if (recent.size() > kept) recent.erase(recent.begin());
    if (visit.input == 0) continue;
    both += is_new && visit.planned ? 1 : 0;
    either += is_new || visit.planned ? 1 : 0;
  }
  return both > 0 && both >= least_share * either;
}

std::vector<std::string> dimensions_that_plan(const Subject& subject, const Caller& caller) {
  std::vector<std::string> names;
  const std::span<const Tensor> inputs = caller.workload()[0];
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (int axis = 0; axis < inputs[i].shape().rank(); ++axis) {
      if (explains_plans(caller, i, axis, subject.options().load.limits.max_cached_plans))
        names.push_back(fmt::format("axis {} of '{}'", axis, subject.method().inputs[i].name));
    }
  }
  return names;
}

Finding planning_finding(const Subject& subject, const Caller& caller, const Overhead& overhead,
                         double call_ms) {
  const std::vector<std::string> dimensions = dimensions_that_plan(subject, caller);
  const bool shapes_vary = caller.workload().shapes_vary();
  const std::string cause =
      !dimensions.empty()
          ? fmt::format("Each new size on {} needs a plan of its own.", join_some(dimensions, 3))
      : shapes_vary ? "Some shapes, or sizes and branches that depend on data, need plans of their own."
                    : "Sizes or branches that depend on data need plans of their own.";
  return {.id = std::string(planning_id),
          .title = fmt::format("Planning takes {:.0f}% of the time", 100 * overhead.planning_ms / call_ms),
          .detail = fmt::format("{} made {}. {}", plural(static_cast<size_t>(overhead.calls), "call"),
                                plural(static_cast<size_t>(overhead.plans), "plan"), cause),
          .cost = overhead.planning_ms,
          .fix = fmt::format(
              "{} A session keeps {}; if the cases are few, keep them all with --max-cached-plans.",
              shapes_vary ? "Pad or resize the inputs to a few sizes, if the model allows it."
                          : "Export the model without the part that depends on data, such as "
                            "filtering boxes, and do that part in the app.",
              plural(subject.options().load.limits.max_cached_plans, "plan"))};
}

Finding binding_finding(const Subject& subject, const Overhead& overhead, double call_ms) {
  return {
      .id = std::string(binding_id),
      .title =
          fmt::format("Binding new sizes takes {:.0f}% of the time", 100 * overhead.binding_ms / call_ms),
      .detail = fmt::format("{} made {}. A binding fits the steps and their memory to new sizes, which shows "
                            "when the steps are many and small.",
                            plural(static_cast<size_t>(overhead.calls), "call"),
                            plural(static_cast<size_t>(overhead.bindings), "binding")),
      .cost = overhead.binding_ms,
      .fix = fmt::format("Give each call more work, or use fewer sizes. A session keeps the last {}; "
                         "--max-cached-plans keeps more.",
                         plural(subject.options().load.limits.max_cached_plans, "binding"))};
}

}  // namespace

std::vector<Finding> find_overhead(const Subject& subject, const Caller& caller, const Overhead& overhead,
                                   double call_ms) {
  std::vector<Finding> findings;
  if (overhead.plans >= recurring_plans && overhead.planning_ms > overhead_share * call_ms)
    findings.push_back(planning_finding(subject, caller, overhead, call_ms));
  if (overhead.binding_ms > overhead_share * call_ms)
    findings.push_back(binding_finding(subject, overhead, call_ms));
  rank(findings);
  return findings;
}

}  // namespace sprat::measure
