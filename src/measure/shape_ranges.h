// Turns ranges of sizes into the shapes to run.
#pragma once

#include "sprat/measure/subject.h"

namespace sprat::measure {

bool has_ranges(const Subject& subject);

// The subject's choices with one size for each range: at most `most` different sets, in a seeded order.
std::vector<std::vector<ShapeChoice>> draw_shapes(const Subject& subject, size_t most);

}  // namespace sprat::measure
