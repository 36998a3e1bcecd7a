// Scaled dot-product attention in its parts, which every target can run or write. Where the `attention`
// primitive pays, a pass finds this form.
#pragma once

#include "graph/graph.h"

namespace sprat::lower {

struct AttentionOptions {
  double scale = 1;
  Value mask = {};     // May be none. A boolean one is true where a query may look; any other is added.
  double softcap = 0;  // If it is positive, the products become softcap * tanh(product / softcap).
  bool zero_masked_rows = true;  // A query that sees nothing gives zeros, and not NaN.
  // The operands are [batch, heads, positions, size], and each head of the keys serves a run of the queries'.
  // Otherwise the leading axes broadcast.
  bool grouped = false;
};

// Each step on the way.
struct Attended {
  Value products;
  Value capped;
  Value scores;
  Value weights;
  Value result;
};

// The operands end in [positions, size].
Attended attention(Value queries, Value keys, Value values, const AttentionOptions& options);

// One over the root of the size.
double usual_scale(Value queries);
// Zero where a boolean mask is true, and minus infinity elsewhere.
Value mask_as_bias(Value allowed, DType dtype);

}  // namespace sprat::lower
