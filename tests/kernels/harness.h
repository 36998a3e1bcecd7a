// Runs a graph on the tuned kernels of every instruction set, and checks it against the references.
//
// Inputs, outputs, constants and scratch each end at a page that faults, and working memory starts as
// garbage.
#pragma once

#include <gtest/gtest.h>

#include <set>

#include "kernels/sample.h"
#include "plan/plan.h"

namespace sprat::test {

struct Execution {
  std::vector<TensorType> types;  // Of what `build` returns, and then of any other outputs that it set.
  std::vector<Bytes> outputs;
  Plan plan;
  Status status = Status::ok;

  Bytes output(size_t index = 0) const { return outputs[index]; }
};
Execution execute_sample(const Build& build, unsigned seed, const Target& target);

// Every tuned instruction set of this CPU, the portable one too. A CPU with AVX-512 VNNI but no AVX-VNNI runs
// the source of the latter's kernels compiled to the equivalent 256-bit AVX-512 instructions.
std::vector<Target> tuned_targets();

// For `count` seeds and every target, with varying threads and caches: integers must equal the references'
// and floats be within `tolerance` of the largest magnitude, or of `least_magnitude`. Returns the names of
// the kernels that ran.
std::set<std::string> expect_matches_reference(const Build& build, unsigned count, float tolerance = 1e-5F,
                                               float least_magnitude = 0);

// On every target, and on the references.
void expect_out_of_range(const Build& build, unsigned count);

using Names = std::set<std::string>;

}  // namespace sprat::test
