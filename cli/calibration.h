#pragma once

#include "options.h"
#include "sprat/quantize.h"

namespace sprat::cli {

// The samples that --calibration or --validation name: folders, searched to any depth, or arrays that hold
// samples along their first axis. One sample is in memory at a time, unless an array is in an .npz or in
// Fortran order. `subject` must outlive the result.
SampleSource open_samples(const std::vector<std::string>& arguments, const measure::Subject& subject,
                          ImageOptions image);

}  // namespace sprat::cli
