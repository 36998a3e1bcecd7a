#pragma once

#include "measure/workload.h"
#include "sprat/measure/profile.h"

namespace sprat::measure {

// `profile`, for inputs that have been read. Throws Failure.
Profile profile_workload(Subject& subject, const Workload& workload, const ProfileOptions& options);

}  // namespace sprat::measure
