// Attention and rotary embeddings, in the pieces that other exports have.
#include "import/lower/attention.h"
#include "import/onnx/operators.h"

namespace sprat::onnx {
namespace {

// [batch, length, heads * size] to [batch, heads, length, size], which is left as it is.
Value split_heads(Value x, const NodeView& node, Name count) {
  if (x.rank() == 4) return x;
  const int64_t heads = node.integer(count);
  require(x.rank() == 3 && heads > 0 && x.dims()[2] % heads == 0, "shape {} does not divide into {} heads",
          x.dims(), heads);
  return ops::move_axis(ops::reshape(x, spliced(x.dims(), 2, 3, {heads, x.dims()[2] / heads})), 2, 1);
}

Value join_heads(Value y, Value like) {
  if (like.rank() == 4) return y;
  const Dims& shape = y.dims();
  return ops::reshape(ops::move_axis(y, 1, 2), {shape[0], shape[2], shape[1] * shape[3]});
}

// What is added to the scores: minus infinity where a query may not look. None if nothing is.
Value bias_of(const NodeView& node, DType dtype, Dim queries, Dim keys) {
  Value bias;
  const auto add = [&](Value term) { bias = bias ? bias + term : term; };
  const auto allow = [&](Value allowed) { add(mask_as_bias(allowed, dtype)); };
  if (node.has(3)) {
    const Value mask = ops::with_rank(node[3], 4);
    const bool chooses = mask.dtype() == DType::boolean;
    const Dims missing = with_dim(filled_shape(mask.rank(), 0), 3, std::max<Dim>(keys - mask.dims()[3], 0));
    const Value padded = ops::pad(chooses ? mask : ops::cast(mask, dtype), filled_shape(4, 0), missing,
                                  chooses ? 0 : -infinity);
    chooses ? allow(padded) : add(padded);
  }
  const Value key = ops::iota(node.graph, DType::int64, keys);
  Value query = with_new_axis(ops::iota(node.graph, DType::int64, queries), 1);
  if (node.has(4)) query = query + size_like(query, node[4].dims()[2]);
  if (node.has(6)) {
    const Value lengths = along_axis(node[6], 0, 4);
    allow(ops::binary(Binary::less, key, lengths));
    query = query + (lengths - size_like(lengths, queries));
  }
  if (node.flag("is_causal")) allow(ops::binary(Binary::less_equal, key, query));
  if (const int64_t left = node.integer("left_window_size", -1); left >= 0)
    allow(ops::binary(Binary::less_equal, query - key, left));
  if (const int64_t right = node.integer("right_window_size", -1); right >= 0)
    allow(ops::binary(Binary::less_equal, key - query, right));
  return bias;
}

Results attention(const NodeView& node) {
  const Value q = split_heads(node[0], node, "q_num_heads");
  Value k = split_heads(node[1], node, "kv_num_heads");
  Value v = split_heads(node[2], node, "kv_num_heads");
  if (node.has(4)) k = ops::concat({node[4], k}, 2);
  if (node.has(5)) v = ops::concat({node[5], v}, 2);
  const Attended attended = lower::attention(q, k, v,
                                             {.scale = node.real("scale", usual_scale(q)),
                                              .mask = bias_of(node, q.dtype(), q.dims()[2], k.dims()[2]),
                                              .softcap = node.real("softcap", 0),
                                              .grouped = true});
  require(attended.scores.dims() == attended.products.dims(), "a mask does not fit scores of shape {}",
          attended.products.dims());
  const int64_t shown = node.integer("qk_matmul_output_mode", 0);
  require(shown >= 0 && shown <= 3, "qk_matmul_output_mode is {}", shown);
  const Value stages[] = {attended.products, attended.capped, attended.scores, attended.weights};
  return {join_heads(attended.result, node[0]), k, v, stages[shown]};
}

Results rotary_embedding(const NodeView& node) {
  const Value x = split_heads(node[0], node, "num_heads");
  const int64_t given = node.integer("rotary_embedding_dim", 0);
  const Dim width = given == 0 ? x.dims()[3] : given;
  const auto table = [&](size_t index) {
    return with_new_axis(node.has(3) ? ops::gather(node[index], node[3], {}) : node[index], 1);
  };
  const Value cos = table(1);
  const Value sin = table(2);
  const bool interleaved = node.flag("interleaved");
  const Value first = ops::slice_axis(x, 3, 0, width / 2, interleaved ? 2 : 1);
  const Value second = ops::slice_axis(x, 3, interleaved ? 1 : width / 2, width / 2, interleaved ? 2 : 1);
  const int64_t axis = interleaved ? 4 : 3;
  const Value pairs = ops::concat(
      {with_new_axis(first * cos - second * sin, axis), with_new_axis(first * sin + second * cos, axis)},
      axis);
  const Value turned = ops::reshape(pairs, with_dim(x.dims(), 3, width));
  return join_heads(ops::concat({turned, ops::slice_axis(x, 3, width, x.dims()[3] - width)}, 3), node[0]);
}

constexpr Operator attention_table[] = {
    {"Attention", wide<attention>, 7,
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size scale "
     "softcap "
     "softmax_precision"},
    {"RotaryEmbedding", wide<rotary_embedding>, 4, "interleaved num_heads rotary_embedding_dim"},
};

}  // namespace

std::span<const Operator> attention_operators() { return attention_table; }

}  // namespace sprat::onnx
