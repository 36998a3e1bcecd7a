#include "measure/caller.h"

#include <algorithm>

#include "base/failure.h"

namespace sprat::measure {

Caller::Caller(Subject& subject, const Workload& workload) : subject_(&subject), workload_(workload) {
  switch_to(subject);
}

void Caller::switch_to(Subject& subject) {
  subject_ = &subject;
  visited_.assign(workload_.size(), false);
  visited_[0] = true;
  visits_.push_back({.input = 0, .planned = true});
}

void Caller::call() {
  const size_t input = next();
  const Preparation before = subject_->session().preparation();
  unwrap(subject_->run(workload_[input]));
  const Preparation after = subject_->session().preparation();
  ++calls_;
  spent_.plans += after.plans - before.plans;
  spent_.planning_ns += after.planning_ns - before.planning_ns;
  spent_.bindings += after.bindings - before.bindings;
  spent_.binding_ns += after.binding_ns - before.binding_ns;
  if (visited_[input]) return;
  visited_[input] = true;
  visits_.push_back({input, after.plans > before.plans});
}

Overhead Caller::overhead() const {
  const auto ms_a_call = [&](int64_t ns) {
    return static_cast<double>(ns) / 1e6 / static_cast<double>(std::max<int64_t>(calls_, 1));
  };
  return {calls_, spent_.plans, spent_.bindings, ms_a_call(spent_.planning_ns), ms_a_call(spent_.binding_ns)};
}

}  // namespace sprat::measure
