// What the files of PyTorch's operators share.
#pragma once

#include "import/aten/operators.h"
#include "import/lower/compose.h"
#include "import/lower/layers.h"

namespace sprat::aten {

// A value of rank 0 as a number: a plain one, a size, or a Symbol.
Item number_of(Value scalar);

// alpha * product + beta * bias, as in `addmm`. A factor of None is 1.
Value scaled_terms(Value product, const Item& alpha, Value bias, const Item& beta);

// Output i reduces the positions from floor(i * in / outputs) up to ceil((i + 1) * in / outputs).
Value adaptive_pool(Reduce kind, Value x, int64_t axis, int64_t outputs);

// For a pool whose arguments start (self, size, stride, padding), and go on with (dilation, ceil_mode).
PoolAttrs pool_windows(const Arguments& args);
PoolAttrs max_pool_windows(const Arguments& args);

// For each element of x, how many of the ascending `boundaries` are less, or with `right`, not greater.
Value count_below(Value x, Value boundaries, bool right);

// Arguments 0 to 4 are a tensor, a scale, a zero point and the range of codes; 5 is the codes' dtype.
Item quantize_per_tensor(Arguments& args);
Item dequantize_per_tensor(Arguments& args);

}  // namespace sprat::aten
