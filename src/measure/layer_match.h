#pragma once

#include "sprat/measure/compare.h"

namespace sprat::measure {

// Pairs the layers of two models by their depth in the graph and the shape of their weights, since a .pte has
// no names to go by. Each model's times add up to its run.
std::vector<LayerPair> match_layers(const Profile& a, const Profile& b);

}  // namespace sprat::measure
