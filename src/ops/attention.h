// The parts of a transformer that are worth computing in one go. All compute in float32.
#pragma once

#include "ops/index.h"

namespace sprat {

struct AttentionAttrs {
  Real scale = 1;
  int64_t heads_first = 0;       // Keys and values are [batch, heads, positions, size].
  int64_t zero_masked_rows = 0;  // A row that sees nothing gives zeros, not NaN.
  int64_t zero_nan_rows = 0;     // So does one with a score of NaN or infinity.
  int64_t wrap_negative = 0;     // For a cache's `places`.
};

// Keys or values as int8 codes. Each head of each position has a float32 scale and an int8 zero point, in
// tensors whose last axis is 1. If there are `places`, int32 or int64 [n], those positions are read from
// `fresh` instead, which is float32 [batch, n, heads, size].
struct CodedCache {
  Value codes;
  Value scales;
  Value zero_points;
  Value places;
  Value fresh;
};

struct RotaryAttrs {
  int64_t adjacent = 0;
};

// A mask at or below this takes its score's place. So it hides its key, unless the whole row is so low.
inline constexpr float hidden_by_mask = -1e30F;

namespace ops {

extern const Op attention_op;
extern const Op rotary_op;

// softmax(scale * queries . keys + mask) . values. Queries and the result are [batch, rows, heads, size].
// Keys and values are float32 or float16 [batch, positions, key heads, size], and each key head serves a run
// of query heads. The values' size may be their own.
//
// `visible` may be none. Otherwise it is a float32 mask [rows, positions] or [batch, heads, rows, positions],
// which broadcasts along all but its last axis; or int64 [rows], how many of the first positions each row
// sees. A count that is not from 1 to the positions fails the run. What lies after the last position that any
// row sees need not be read. The node has the scalar 0 for no mask.
Value attention(Value queries, Value keys, Value values, Value visible, const AttentionAttrs& attrs);
// The node's operands go on with the scales and zero points of keys and of values, and then with any places
// and fresh rows of both.
Value attention(Value queries, const CodedCache& keys, const CodedCache& values, Value visible,
                const AttentionAttrs& attrs);
// Whether such a node's keys are a buffer of which only a part may be filled.
bool attends_to_buffer(const Node& node);

// x * cosines + turned(x) * sines, where `turned` makes (-b, a) of each pair (a, b). A pair is adjacent, or
// half a row apart. x is [batch, positions, heads, size], and the tables are [positions, size].
Value rotary(Value x, Value cosines, Value sines, const RotaryAttrs& attrs);

}  // namespace ops
}  // namespace sprat
