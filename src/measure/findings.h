// The checks behind Finding. Each has a threshold, so that a sound model is told nothing.
#pragma once

#include <optional>

#include "measure/caller.h"
#include "measure/fixes.h"
#include "sprat/measure/profile.h"

namespace sprat::measure {

std::optional<Finding> find_misleading_name(const Subject& subject, const std::string& precision);

// Float islands, conversions, declined fusions, layers that wait for memory, and a missing dot product.
std::vector<Finding> find_speed_faults(const Profile& profile, Origin origin);

// Planning or binding that takes much of a mean call of `call_ms`.
std::vector<Finding> find_overhead(const Subject& subject, const Caller& caller, const Overhead& overhead,
                                   double call_ms);

// One scale over values of very different size: depthwise channels, or the parts of a joined output.
std::vector<Finding> find_scale_faults(Subject& subject, const GraphInfo& optimized,
                                       std::span<const Tensor> inputs);

inline constexpr std::string_view planning_id = "planning";
inline constexpr std::string_view binding_id = "binding";
inline constexpr std::string_view lost_accuracy_id = "lost_accuracy";

void rank(std::vector<Finding>& findings);

}  // namespace sprat::measure
