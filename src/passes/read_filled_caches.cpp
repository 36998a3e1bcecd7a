// Exporters dequantize all of a quantized cache for each token, and may then write the new rows over the
// result, unrounded. Where only attention reads that, it becomes `read_cache`, which stops at the last
// position in use.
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

// `cache` is an operand of attention, whose elements lie as `shape`: [batch, positions, heads, size].
Value filled_part(Value cache, const Dims& shape, Value visible) {
  Value reals = unshared(cache);
  Value write;
  if (reals && reals.is(ops::scatter_op) && reals.dims() == shape && reals.attrs<IndexAttrs>().axis == 1 &&
      reals.attrs<IndexAttrs>().accumulate == 0 && reals.input(1).rank() == 1) {
    write = reals;
    reals = unshared(write.input(0));
  }
  const Dims heads = with_dim(shape, 3, 1);
  if (!reals || reals.is_constant() || !reals.is(ops::dequantize_axis_op) || reals->inputs.size() != 3 ||
      reals.dims() != shape || reals.input(0).dtype() != DType::int8 || reals.input(1).dims() != heads) {
    return cache;
  }
  const Value zero_points = stored_zero_points(reals.input(2));
  if (!zero_points) return cache;
  return ops::reshape(
      ops::read_cache(reals.input(0), reals.input(1), ops::reshape(zero_points, heads), visible,
                      write ? write.input(1) : Value(), write ? write.input(2) : Value(),
                      write && write.attrs<IndexAttrs>().wrap_negative != 0),
      cache.dims());
}

}  // namespace

bool read_filled_caches(Graph& graph) {
  return rewrite(graph, [](Value node) {
    if (!node.is(ops::attention_op)) return Value();
    Dims shape = node.input(1).dims();
    if (node.attrs<AttentionAttrs>().heads_first != 0) {
      if (shape[1] != 1) return Value();
      std::swap(shape[1], shape[2]);
    }
    std::vector<Value> operands = node->inputs;
    for (const size_t i : {1, 2}) operands[i] = filled_part(operands[i], shape, node.input(3));
    return operands == node->inputs ? Value() : rebuild(node, std::move(operands), node.open_type());
  });
}

}  // namespace sprat::passes
