// The attention operators of ONNX Runtime's transformer optimizer and language-model builder.
#include <algorithm>

#include "import/lower/attention.h"
#include "import/lower/movement.h"
#include "import/onnx/operators.h"

namespace sprat::onnx {
namespace {

// Each is [batch, heads, positions, size].
struct Projections {
  Value queries;
  Value keys;
  Value values;
};

void refuse_flags(const NodeView& node, std::initializer_list<Name> names) {
  for (const Name name : names) {
    if (node.flag(name)) fail(Code::unsupported, "{} is not supported. Export the model without it", name);
  }
}

// A scale of 0 stands for the usual one.
double scale_of(const NodeView& node, Value queries) {
  const double scale = node.real("scale", 0);
  return scale == 0 ? usual_scale(queries) : scale;
}

Value sum_of(Value a, Value b) { return a && b ? a + b : a ? a : b; }

// The queries start at key number `first`.
Value causal_mask(Graph& graph, Dim first, Dim queries, Dim keys) {
  const Value query = with_new_axis(ops::iota(graph, DType::int64, queries), 1);
  return ops::binary(Binary::less_equal, ops::iota(graph, DType::int64, keys),
                     query + size_like(query, first));
}

// True where a key is no padding. The mask has a flag for each key, or for each query and key. Or it has the
// end of each sequence, and perhaps after those the starts.
Value unpadded_keys(Value mask, Dim batch, Dim keys) {
  if (mask.rank() > 3) fail(Code::unsupported, "a padding mask with {} axes is not supported", mask.rank());
  if (mask.rank() > 1) {
    require(mask.dims().back() == keys, "a padding mask of shape {} does not fit {} keys", mask.dims(), keys);
    return ops::binary(Binary::greater, with_new_axis(mask.rank() == 2 ? with_new_axis(mask, 1) : mask, 1),
                       0);
  }
  const Value key = ops::iota(mask.graph(), mask.dtype(), keys);
  const auto bounds = [&](Dim first) {
    return along_axis(ops::slice_axis(flattened(mask), 0, first, batch), 0, 4);
  };
  const Value before_end = ops::binary(Binary::less, key, bounds(0));
  if (mask.elements() != 2 * batch) return before_end;
  return before_end & ops::binary(Binary::greater_equal, key, bounds(batch));
}

// What Attention and MultiHeadAttention share. The first `past` keys are of earlier calls.
Value attend(const NodeView& node, const Projections& p, Dim past, Value padding, Value bias) {
  const DType dtype = p.queries.dtype();
  const Dims scores = with_dim(p.queries.dims(), 3, p.keys.dims()[2]);
  if (padding) {
    const Value filter = number_like(p.queries, node.real("mask_filter_value", -10000));
    bias = sum_of(bias,
                  ops::where(unpadded_keys(padding, scores[0], scores[3]), number_like(filter, 0), filter));
  }
  if (node.flag("unidirectional") && scores[2] > 1)
    bias = sum_of(bias, mask_as_bias(causal_mask(node.graph, past, scores[2], scores[3]), dtype));
  const Attended attended =
      lower::attention(p.queries, p.keys, p.values,
                       {.scale = scale_of(node, p.queries), .mask = bias, .zero_masked_rows = false});
  require(attended.scores.dims() == scores, "a mask does not fit scores of shape {}", scores);
  return join_heads(attended.result);
}

// With its projection inside. `past` and the second result hold the keys and then the values.
Results projected_attention(const NodeView& node, Value x, Value weights, Value padding, Value past,
                            Value bias) {
  refuse_flags(node, {"do_rotary", "past_present_share_buffer"});
  require(weights.rank() == 2, "weights of shape {} are no matrix", weights.dims());
  const Shape widths = node.per_axis("qkv_hidden_sizes", 3, weights.shape()[1] / 3);
  const Value all = apply_weights(x, ops::transpose(weights, {1, 0}), node.optional(2));
  const std::vector<Value> parts = pieces(all, all.rank() - 1, {widths.begin(), widths.end()});
  const int64_t heads = node.integer("num_heads");
  Projections p = {split_heads(parts[0], heads), split_heads(parts[1], heads), split_heads(parts[2], heads)};
  if (past) {
    require(past.rank() == 5, "shape {} is not that of past keys and values", past.dims());
    const std::vector<Value> halves = pieces(past, 0, {1, 1});
    p.keys = ops::concat({without_axis(halves[0], 0), p.keys}, 2);
    p.values = ops::concat({without_axis(halves[1], 0), p.values}, 2);
  }
  const Value y = attend(node, p, past ? past.dims()[3] : 0, padding, bias);
  if (node.output_count == 1) return y;
  return {y, stacked({p.keys, p.values}, 0)};
}

Results fused_attention(const NodeView& node) {
  return projected_attention(node, node[0], node[1], node.optional(3), node.optional(4), node.optional(5));
}

Results quantized_attention(const NodeView& node) {
  return projected_attention(node, dequantize_with(node[0], node[3], node.optional(6)),
                             dequantize_with(node[1], node[4], node.optional(7), 1), node.optional(5),
                             node.optional(8), {});
}

Results multi_head_attention(const NodeView& node) {
  if (node.has(8) || node.has(9))
    fail(Code::unsupported, "a cache that shares its buffer is not supported. Export the model without it");
  const int64_t heads = node.integer("num_heads");
  std::vector<Value> parts;
  for (size_t i = 0; i < 3 && node.has(i); ++i) {
    const Value x = node[i];
    // Several may be packed, as [batch, positions, heads, which, size].
    for (const Value part : x.rank() == 5 ? pieces(x, 3, std::vector<Dim>(3 - i, 1)) : std::vector{x})
      parts.push_back(
          x.rank() == 5 ? ops::reshape(part, {x.dims()[0], x.dims()[1], x.dims()[2] * x.dims()[4]}) : part);
  }
  require(parts.size() == 3 && parts[0].rank() == 3, "the inputs do not hold queries, keys and values");
  Dim first = 0;
  for (Value& part : parts) {
    // Keys and values that come with their heads split are of an earlier call, and have their bias.
    if (part.rank() == 4) continue;
    require(part.rank() == 3, "shape {} is not a batch of sequences", part.dims());
    if (node.has(3)) part = part + ops::slice_axis(node[3], 0, first, part.dims()[2]);
    first += part.dims()[2];
    part = split_heads(part, heads);
  }
  Projections p = {parts[0], parts[1], parts[2]};
  if (node.has(6)) {
    p.keys = ops::concat({node[6], p.keys}, 2);
    p.values = ops::concat({node[7], p.values}, 2);
  }
  return {attend(node, p, node.has(6) ? node[6].dims()[2] : 0, node.optional(4), node.optional(5)), p.keys,
          p.values};
}

// GroupQueryAttention's cache has one length, and each sequence says how much of it is filled.
class GroupCache {
 public:
  GroupCache(const NodeView& node, Dim batch, Dim fresh)
      : fresh_(fresh), past_(node.has(3) ? node[3].dims().product(2, std::min(node[3].rank(), 3)) : 0) {
    const Dim total = node.read_size(6);
    const Value last = node[5];
    require(last.elements() == batch && total >= fresh,
            "lengths of shape {} and a total of {} do not fit {} sequences with {} new positions",
            last.dims(), total, batch, fresh);
    length_ = std::max(total, past_);
    // Mostly every sequence fills it, so a look at the lengths makes it a plain concatenation.
    // A file that is written cannot look, and must serve a first prompt and later calls alike.
    const bool is_written = node.graph.inline_bodies != nullptr;
    if (!is_written && past_ + fresh == total && batch <= most_sizes &&
        std::ranges::all_of(node.read_sizes(5), [&](Dim position) { return position + 1 == total; })) {
      first = ops::sizes(node.graph, {1, 1, 1, 1}, {&past_, 1});
      return;
    }
    ends = along_axis(ops::cast(last, DType::int64), 0, 4) + 1;
    // A first prompt may be padded at its end. Otherwise a length that the past cannot hold fails the run.
    const Value is_later = ops::binary(Binary::not_equal, size_like(ends, fresh), size_like(ends, total));
    const Value start = (ends - size_like(ends, fresh)) * ops::cast(is_later, DType::int64);
    first = !is_written && fresh == total
                ? number_like(ends, 0)
                : ops::gather(ops::iota(node.graph, DType::int64, past_ + 1), start, {});
  }

  // Each sequence's part of the past, its new positions, and then zeros.
  Value extended(Value past, Value fresh) const {
    const Value all = past ? ops::concat({past, fresh}, 2) : fresh;
    if (!ends) return all;
    const Value place = along_axis(ops::iota(all.graph(), DType::int64, length_), 2, 4);
    const Value moved =
        ops::binary(Binary::minimum, place - first, size_like(place, fresh_)) + size_like(place, past_);
    const Value source = ops::where(ops::binary(Binary::less, place, first), place, moved);
    const Value padded = ops::pad(all, {0, 0, 0, 0}, {0, 0, 1, 0});
    const Dims& shape = padded.dims();
    const Value line =
        ops::reshape(ops::iota(all.graph(), DType::int64, shape[0] * shape[1]), {shape[0], shape[1], 1, 1});
    return ops::gather(ops::reshape(padded, {shape.product(0, 3), shape[3]}),
                       without_axis(line * size_like(line, shape[2]) + source, 3), {});
  }

  // Both are int64 [batch or 1, 1, 1, 1].
  Value first;  // Where the new positions start.
  Value ends;   // None if every sequence fills the cache.

 private:
  Dim fresh_;
  Dim past_;
  Dim length_;
};

// `positions` is [batch or 1, positions]. The cosines are input number `tables`, and the sines the next.
Value rotated_at(Value x, Value positions, const NodeView& node, size_t tables, bool interleaved,
                 int64_t heads_axis) {
  const auto table = [&](size_t index) {
    return with_new_axis(ops::gather(node[index], positions, {}), heads_axis);
  };
  return rotated(x, table(tables), table(tables + 1), interleaved);
}

// Positions for each sequence, or the one that all start at.
Value positions_from(Value given, Dim count) {
  if (given.rank() == 2 && given.dims()[1] == count) return given;
  require(given.elements() == 1, "positions of shape {} do not fit sequences of {}", given.dims(), count);
  return ops::reshape(given, {1, 1}) + ops::iota(given.graph(), given.dtype(), count);
}

// Whether a past is empty, or is the session's own state. That holds every position, and no caller sees its
// layout.
bool has_no_layout(Value past) {
  if (past.is_empty()) return true;
  while (!past->inputs.empty()) past = past.input(0);
  return past.is(state_op);
}

Results group_query_attention(const NodeView& node) {
  if (node.flag("sliding_window_cache") && !(node.has(3) && has_no_layout(node[3]))) {
    fail(Code::unsupported,
         "sliding_window_cache is supported only in text generation. Export the model without it");
  }
  if (node.has(12) || node.has(13))
    fail(Code::unsupported, "a quantized cache is not supported. Export the model with a float one");
  const int64_t heads = node.integer("num_heads");
  const int64_t key_heads = node.integer("kv_num_heads");
  const int64_t all_heads = checked_add(heads, checked_mul(key_heads, 2));
  // Until the cache, heads come after positions.
  std::vector<Value> parts =
      node.has(1)
          ? std::vector{in_heads(node[0], heads), in_heads(node[1], key_heads), in_heads(node[2], key_heads)}
          : pieces(in_heads(node[0], all_heads), 2, {heads, key_heads, key_heads});
  const Dim count = parts[0].dims()[1];
  if (parts[1].dims()[1] != count)
    fail(Code::unsupported, "fewer or more new keys than queries are not supported");
  const GroupCache cache(node, parts[0].dims()[0], count);
  const Value query = cache.first + along_axis(ops::iota(node.graph, DType::int64, count), 2, 4);
  for (size_t i = 0; i < 2; ++i) {
    const double epsilon =
        node.real(i == 0 ? "q_norm_epsilon" : "k_norm_epsilon", node.real("qk_norm_epsilon", 1e-6F));
    if (node.has(14 + i))
      parts[i] = ops::layer_norm(parts[i], node[14 + i], {}, {.epsilon = epsilon, .rms = 1});
    if (!node.flag("do_rotary")) continue;
    const Value positions =
        node.has(9) ? positions_from(node[9], count) : ops::reshape(query, {query.dims()[0], count});
    parts[i] = rotated_at(parts[i], positions, node, 7, node.flag("rotary_interleaved"), 2);
  }
  const Value queries = ops::move_axis(parts[0], 2, 1);
  const Value keys = cache.extended(node.optional(3), ops::move_axis(parts[1], 2, 1));
  const Value values = cache.extended(node.optional(4), ops::move_axis(parts[2], 2, 1));

  const Dim length = keys.dims()[2];
  const Value key = along_axis(ops::iota(node.graph, DType::int64, length), 3, 4);
  Value newest = node.flag("causal", true) ? query : size_like(key, length - 1);
  if (cache.ends) newest = ops::binary(Binary::minimum, newest, cache.ends - 1);
  Value visible = ops::binary(Binary::less_equal, key, newest);
  if (const int64_t window = node.integer("local_window_size", -1); window >= 0)
    visible = visible & ops::binary(Binary::greater, key, newest - window);
  Value bias = mask_as_bias(visible, queries.dtype());
  if (node.has(10)) {
    const Value given = ops::with_rank(node[10], 4);
    bias = bias + ops::pad(given, {0, 0, 0, 0}, {0, 0, 0, length - given.dims()[3]});
  }
  const Value sinks = node.has(11)                             ? along_axis(node[11], 1, 4)
                      : node.integer("smooth_softmax", 0) == 1 ? number_like(queries, 0)
                                                               : Value();
  const Attended attended = lower::attention(queries, keys, values,
                                             {.scale = scale_of(node, queries),
                                              .mask = bias,
                                              .softcap = node.real("softcap", 0),
                                              .grouped = true,
                                              .sinks = sinks});
  return {join_heads(attended.result), keys, values};
}

Results rotary_embedding(const NodeView& node) {
  refuse_flags(node, {"is_packed_batching"});
  const Value x = node[0];
  const bool interleaved = node.flag("interleaved");
  require((x.rank() == 3 || x.rank() == 4) && node[2].rank() == 2,
          "tables of shape {} do not fit the input {}", node[2].dims(), x.dims());
  const Dim width = 2 * node[2].dims()[1];
  if (const int64_t given = node.integer("rotary_embedding_dim", 0); given > 0 && given != width)
    fail(Code::unsupported, "tables of shape {} for {} turned elements are not supported", node[2].dims(),
         given);
  const Value positions = positions_from(node[1], x.dims()[x.rank() - 2]);
  if (x.rank() == 4) return rotated_at(x, positions, node, 2, interleaved, 1);
  const int64_t heads = node.integer("num_heads", 0);
  const Value split = in_heads(x, heads > 0 ? heads : (x.dims()[2] / width).pinned());
  return ops::reshape(rotated_at(split, positions, node, 2, interleaved, 2), x.dims());
}

constexpr Operator microsoft_attention_table[] = {
    {"Attention", wide<fused_attention>, 7,
     "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes rotary_embedding_dim "
     "scale unidirectional"},
    {"GroupQueryAttention", wide<group_query_attention>, 16,
     "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads local_window_size "
     "num_heads "
     "q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved scale sliding_window_cache smooth_softmax "
     "softcap v_quant_type"},
    {"MultiHeadAttention", wide<multi_head_attention>, 10,
     "mask_filter_value num_heads scale unidirectional"},
    {"QAttention", quantized_attention, 9,
     "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional"},
    {"RotaryEmbedding", wide<rotary_embedding>, 4,
     "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
};

}  // namespace

std::span<const Operator> microsoft_attention_operators() { return microsoft_attention_table; }

}  // namespace sprat::onnx
