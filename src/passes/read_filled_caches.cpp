// Exporters widen or dequantize all of a cache for each token, and may then write the new rows over the
// result, unrounded. Where only attention reads that, it reads the cache itself instead, and stops at the
// last position in use.
#include "ops/attention.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace sprat::passes {
namespace {

// What lies under a reshape, if nothing else reads either.
Value unshared(Value value) {
  return has_one_reader(value) && has_one_reader(under_reshape(value)) ? under_reshape(value) : Value();
}

// Zero points are stored as int8, and widened once or twice on their way.
Value stored_zero_points(Value value) {
  for (int casts = 0; casts < 2; ++casts) {
    const Value cast = under_reshape(value);
    if (cast.is(ops::cast_op) && (cast.dtype() == DType::int32 || cast.dtype() == DType::int64))
      value = cast.input(0);
  }
  return value.dtype() == DType::int8 ? ops::retag(value, {}) : Value();
}

struct Found {
  CodedCache cache;
  int64_t wrap_negative = 0;
};

// `operand` is one of attention.
std::optional<Found> codes_of(Value operand, bool heads_first) {
  Dims shape = operand.dims();
  if (heads_first && shape[1] == 1) std::swap(shape[1], shape[2]);
  const bool positions_first = !heads_first || shape[2] == 1;
  Found found;
  Value reals = unshared(operand);
  if (reals && reals.is(ops::scatter_op) && positions_first && reals.dims() == shape &&
      reals.attrs<IndexAttrs>().axis == 1 && reals.attrs<IndexAttrs>().accumulate == 0 &&
      reals.input(1).rank() == 1) {
    found = {{.places = reals.input(1), .fresh = reals.input(2)}, reals.attrs<IndexAttrs>().wrap_negative};
    reals = unshared(reals.input(0));
  }
  if (!reals || reals.is_constant() || !reals.is(ops::dequantize_axis_op) || reals->inputs.size() != 3 ||
      reals.rank() != 4 || reals.dims()[3] != shape[3] || reals.input(0).dtype() != DType::int8 ||
      reals.input(1).dims() != with_dim(reals.dims(), 3, 1)) {
    return std::nullopt;
  }
  const Value zero_points = stored_zero_points(reals.input(2));
  if (!zero_points) return std::nullopt;
  const Dims heads = with_dim(operand.dims(), 3, 1);
  found.cache.codes = ops::reshape(reals.input(0), operand.dims());
  found.cache.scales = ops::reshape(reals.input(1), heads);
  found.cache.zero_points = ops::reshape(zero_points, heads);
  return found;
}

Value halves_of(Value operand) {
  const Value wide = unshared(operand);
  if (!wide || !wide.is(ops::cast_op) || wide.input(0).dtype() != DType::float16) return {};
  return ops::reshape(wide.input(0), operand.dims());
}

Value read_directly(Value node) {
  if (!node.is(ops::attention_op) || node.input(1).dtype() != DType::float32) return {};
  AttentionAttrs attrs = node.attrs<AttentionAttrs>();
  const Value visible = node.input(3).rank() == 0 ? Value() : node.input(3);
  if (const Value keys = halves_of(node.input(1))) {
    const Value values = halves_of(node.input(2));
    return values ? ops::attention(node.input(0), keys, values, visible, attrs) : Value();
  }
  const std::optional<Found> keys = codes_of(node.input(1), attrs.heads_first != 0);
  const std::optional<Found> values = codes_of(node.input(2), attrs.heads_first != 0);
  if (!keys || !values || !keys->cache.places != !values->cache.places ||
      keys->wrap_negative != values->wrap_negative)
    return {};
  attrs.wrap_negative = keys->wrap_negative;
  return ops::attention(node.input(0), keys->cache, values->cache, visible, attrs);
}

}  // namespace

bool read_filled_caches(Graph& graph) { return rewrite(graph, read_directly); }

}  // namespace sprat::passes
