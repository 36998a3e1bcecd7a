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
  Value sinks = {};  // May be none. One more score in each row, which takes its share and has no value.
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

// From [batch, positions, heads * size] to [batch, positions, heads, size].
Value in_heads(Value x, int64_t heads);
// From that first shape to [batch, heads, positions, size], and back.
Value split_heads(Value x, int64_t heads);
Value join_heads(Value x);

// A rotary position embedding. The tables broadcast to x, with an entry for each pair that is turned; the
// rest of x's last axis stays. A pair is adjacent if `interleaved`, and otherwise half of the turned part
// apart.
Value rotated(Value x, Value cosines, Value sines, bool interleaved);

// One over the root of the size.
double usual_scale(Value queries);
// Zero where a boolean mask is true, and minus infinity elsewhere.
Value mask_as_bias(Value allowed, DType dtype);

}  // namespace sprat::lower
