// What a benchmark of text generation needs besides the Generator's own times.
#pragma once

#include "sprat/measure/bench.h"

namespace sprat::measure {

// Of this process, or 0 where the system does not tell.
size_t peak_resident_bytes();

struct GenerationTimes {
  double load_ms = 0;
  double generate_ms = 0;
  double tokens_per_s = 0;
};

// Minibench's results for a language model: those of `entry`, and then those of generating, unless that
// failed.
std::string to_minibench(const BenchEntry& entry, const std::optional<GenerationTimes>& times);

}  // namespace sprat::measure
