// Reading images at positions that come from data.
#pragma once

#include "graph/graph.h"

namespace sprat::lower {

// In the order of PyTorch's numbers for them.
enum class Sampling : int64_t { bilinear, nearest, bicubic };
enum class Outside : int64_t { zeros, border, reflection };

// x is [N, C, H, W], and the grid [N, rows, columns, 2]: a column and a row, each from -1 to 1.
Value sample_grid(Value x, Value grid, Sampling mode, Outside outside, bool align_corners);

}  // namespace sprat::lower
