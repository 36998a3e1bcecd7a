// Tensors are [batch, position, head, size].
#include "import/aten/language.h"

#include "import/aten/compose.h"
#include "import/lower/attention.h"
#include "ops/attention.h"

namespace sprat::aten {
namespace {

Value of_rank_4(const Arguments& args, size_t index) {
  const Value x = args.tensor(index);
  require(x.rank() == 4, "argument {} has shape {}, not batch, position, head and size", index, x.dims());
  return x;
}

// start + first, start + first + step, ...
Value counting_from(const Item& start, Graph& graph, Dim count, Dim first, int step = 1) {
  const Value offsets = ops::iota(graph, DType::int64, count, 0, step) + ops::size(graph, first);
  return offsets + ops::reshape(start.as_tensor(graph, DType::int64), {1});
}

// The cache in argument `cache`, after the rows in argument `rows` have been written from `start` on.
Value write_rows(const Arguments& args, size_t rows, size_t cache, const Item& start) {
  const Value fresh = of_rank_4(args, rows);
  const Value positions = counting_from(start, args.graph, fresh.dims()[1], 0);
  return ops::scatter(of_rank_4(args, cache), positions, fresh, {.axis = 1});
}

Item unused_result(const Arguments& args) { return ops::full(args.graph, {args[0].dtype(), {1}}, 0); }

Item update_cache(Arguments& args) {
  return Item::List{unused_result(args), write_rows(args, 0, 1, args[2])};
}

// Each sequence of the batch has its own positions.
Item update_cache_with_indices(Arguments& args) {
  const Value fresh = of_rank_4(args, 0);
  const Value cache = of_rank_4(args, 1);
  const Value indices = args.tensor(3);
  require(indices.dims() == part_of(fresh.dims(), 0, 2) && fresh.dims()[0] == cache.dims()[0],
          "indices {} do not place rows {} in a cache {}", indices.dims(), fresh.dims(), cache.dims());
  std::vector<Value> sequences;
  for (int64_t i = 0; i < cache.dims()[0]; ++i) {
    const auto one = [i](Value x) { return ops::slice_axis(x, 0, i, 1); };
    sequences.push_back(ops::scatter(one(cache), flattened(one(indices)), one(fresh), {.axis = 1}));
  }
  return Item::List{unused_result(args), ops::concat(sequences, 0)};
}

// (mask, dropout, is_causal, scale) are the arguments from `first` on.
Value attend(const Arguments& args, size_t first, Value queries, Value keys, Value values,
             const Item& start) {
  const bool causal = args.flag(first + 2);
  require(!args.has(first) || !causal, "attention has both a mask and is_causal");
  if (args.real(first + 1, 0) != 0) fail(Code::unsupported, "attention with dropout is for training");
  const Dim rows = queries.dims()[1];
  const auto floats = [](Value x) { return ops::cast(x, DType::float32); };
  const Value visible = args.has(first) ? floats(args.tensor(first))
                        : causal        ? counting_from(start, args.graph, rows, 1)
                                        : counting_from(start, args.graph, rows, rows, 0);
  const double scale = args.real(first + 3, usual_scale(queries));
  return ops::attention(floats(queries), floats(keys), floats(values), visible,
                        {.scale = scale, .zero_masked_rows = 1});
}

Item custom_sdpa(Arguments& args) {
  const Value queries = of_rank_4(args, 0);
  const Value keys = of_rank_4(args, 1);
  return attend(args, 4, queries, keys, of_rank_4(args, 2), args[3]);
}

Item sdpa_with_kv_cache(Arguments& args) {
  const Value keys = write_rows(args, 1, 3, args[5]);
  const Value values = write_rows(args, 2, 4, args[5]);
  return Item::List{attend(args, 7, of_rank_4(args, 0), keys, values, args[5]), keys, values};
}

// Arguments 8 to 13 are the zero points and scales of the three operands.
Item custom_quantized_sdpa(Arguments& args) {
  const Shape order = args.flag(14) ? Shape{0, 2, 1, 3} : identity_order(4);
  Value reals[3];
  for (size_t i = 0; i < 3; ++i) {
    const Value scales = ops::cast(args.tensor(9 + 2 * i), DType::float32);
    reals[i] =
        ops::transpose(ops::dequantize_axis(of_rank_4(args, i), scales, args.tensor(8 + 2 * i)), order);
  }
  return ops::transpose(attend(args, 4, reals[0], reals[1], reals[2], args[3]), order);
}

constexpr Operator language_table[] = {
    {"llama::custom_quantized_sdpa", "out", custom_quantized_sdpa},
    {"llama::custom_sdpa", "out", custom_sdpa},
    {"llama::sdpa_with_kv_cache", "out", sdpa_with_kv_cache},
    {"llama::update_cache", "out", update_cache},
    {"llama::update_cache_with_indices", "out", update_cache_with_indices},
};

}  // namespace

std::span<const Operator> language_operators() { return language_table; }

std::vector<size_t> written_caches(const Operator& known) {
  if (known.lower == sdpa_with_kv_cache) return {3, 4};
  if (known.lower == update_cache || known.lower == update_cache_with_indices) return {1};
  return {};
}

}  // namespace sprat::aten
