// The parts of a transformer that are worth computing in one go. All are float32.
#pragma once

#include "ops/index.h"

namespace sprat {

struct AttentionAttrs {
  Real scale = 1;
  int64_t heads_first = 0;  // Keys and values are [batch, heads, positions, size].
  int64_t zero_masked_rows = 0;
};

struct RotaryAttrs {
  int64_t adjacent = 0;
};

// A mask at or below this hides its key as minus infinity does, unless the whole row is so low.
inline constexpr float hidden_by_mask = -1e30F;

namespace ops {

extern const Op attention_op;
extern const Op read_cache_op;
extern const Op rotary_op;

// softmax(scale * queries . keys + mask) . values. Queries and the result are [batch, rows, heads, size];
// keys and values [batch, positions, key heads, size], and each key head serves a run of query heads.
// `visible` is either a float32 mask [rows, positions], or int64 [rows]: how many of the first positions each
// row sees. A count that is not from 1 to the positions fails the run. What lies after the last position that
// any row sees is never read.
Value attention(Value queries, Value keys, Value values, Value visible, const AttentionAttrs& attrs);

// Keys or values for an `attention` with the same `visible`, from int8 `codes` [batch, positions, heads,
// size]. Each head of each position has a float32 scale and an int8 zero point. If there are `places`, int32
// or int64 [n], `fresh` is scattered to those positions. What that attention never reads may hold anything.
Value read_cache(Value codes, Value scales, Value zero_points, Value visible, Value places = {},
                 Value fresh = {}, bool wrap_negative = false);

// x * cosines + turned(x) * sines, where `turned` makes (-b, a) of each pair (a, b). A pair is adjacent, or
// half a row apart. x is [batch, positions, heads, size], and the tables are [positions, size].
Value rotary(Value x, Value cosines, Value sines, const RotaryAttrs& attrs);

}  // namespace ops
}  // namespace sprat
