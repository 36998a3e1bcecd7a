// Attention and rotary embeddings, in the pieces that other exports have.
#include "import/lower/attention.h"
#include "import/onnx/operators.h"

namespace sprat::onnx {
namespace {

// The operands are [batch, heads, length, size], or have their heads side by side.
Value with_heads(Value x, const NodeView& node, Name count) {
  return x.rank() == 4 ? x : split_heads(x, node.integer(count));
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
  const Value q = with_heads(node[0], node, "q_num_heads");
  Value k = with_heads(node[1], node, "kv_num_heads");
  Value v = with_heads(node[2], node, "kv_num_heads");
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
  return {node[0].rank() == 4 ? attended.result : join_heads(attended.result), k, v, stages[shown]};
}

Results rotary_embedding(const NodeView& node) {
  const bool heads_first = node[0].rank() == 4;
  const Value x = heads_first ? node[0] : in_heads(node[0], node.integer("num_heads"));
  const int64_t given = node.integer("rotary_embedding_dim", 0);
  const Dim width = given == 0 ? x.dims()[3] : given;
  const auto table = [&](size_t index) {
    const Value rows = node.has(3) ? ops::gather(node[index], node[3], {}) : node[index];
    require(rows.rank() == 3 && 2 * rows.dims()[2] == width, "a table of shape {} does not turn {} elements",
            node[index].dims(), width);
    return with_new_axis(rows, heads_first ? 1 : 2);
  };
  return ops::reshape(rotated(x, table(1), table(2), node.flag("interleaved")), node[0].dims());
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
