// Sizes and scale factors, and nearest resizing. PyTorch has several kernels for that, which pick different
// pixels where a scale factor is not the ratio of the sizes, or where a position falls on a boundary.
#pragma once

#include <vector>

#include "import/aten/arguments.h"
#include "ops/pool.h"

namespace sprat::aten {

struct AxisScaling {
  int64_t outputs = 0;
  double factor = 0;  // 0 where only the size is given.

  // As ResizeAttrs has it.
  double step() const { return factor > 0 ? 1 / factor : 0; }
};

// For an `upsample` operator in any mode: one for each axis of argument 0 after the channels. Argument 1 is
// the size or None. From `first` on come the factors: a list, or one argument for each axis.
std::vector<AxisScaling> scalings_of(const Arguments& args, size_t first);

// The same operator on a sequence or an image whose length, height or width is open and stays so. None if
// they are fixed, or if the result's size or its pixels would depend on how a float is rounded.
Value resize_open(const Arguments& args, size_t first, Interpolation interpolation, Coordinates coordinates);

// PyTorch finds positions in the tensor's own precision, which shows along a long axis.
inline double in_precision_of(Value x, double number) {
  return x.dtype() == DType::float32 ? static_cast<float>(number) : number;
}

enum class NearestKernel {
  plain,          // ExecuTorch's, and PyTorch's for quantized tensors.
  channels_last,  // PyTorch's for small or channels-last images. It knows an equal and a doubled size.
  generic,        // PyTorch's for the rest. It computes in float64 for such a tensor.
};

// The input position that each output takes along one axis. `exact` is the mode `nearest-exact`.
std::vector<int64_t> nearest_positions(NearestKernel kernel, bool exact, Value x, int axis,
                                       const AxisScaling& scaling);

// x is [N, C, ...], with a scaling for each further axis.
Value resize_nearest(Value x, const std::vector<AxisScaling>& scalings, NearestKernel kernel, bool exact);

// Linear along each axis after the channels.
Value resize_linear(Value x, const std::vector<AxisScaling>& scalings, bool align_corners);

}  // namespace sprat::aten
