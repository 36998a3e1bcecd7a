#pragma once

#include "sprat/measure/subject.h"

namespace sprat::measure {

struct Inspection {
  ModelInfo model;
  MethodInfo method;
  Isa isa = Isa::scalar;
  int threads = 1;
  std::optional<PlanInfo> plan;  // Absent if the method cannot run, or a dimension is open.
  std::optional<Error> blocker;
  std::vector<std::string> warnings;
};

// Plans the method for its largest inputs, or for the chosen shapes.
Result<Inspection> inspect(Subject& subject);

}  // namespace sprat::measure
