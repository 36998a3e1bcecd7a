// The ways to compute a dense layer.
#pragma once

#include "plan/select/layer.h"

namespace sprat {

// As a matrix product, with ConvParams.
StagePlan direct_stage(const LayerFacts& layer, const Target& target);

// Where a float layer's window is one pixel wide, its Winograd versions.
Candidates winograd_1d_candidates(const LayerFacts& layer, const Request& request);

// For a layer whose groups are too narrow for a matrix product.
std::optional<StagePlan> narrow_groups_stage(const LayerFacts& layer, const Target& target);

}  // namespace sprat
