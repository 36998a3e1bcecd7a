// Finds softmax(queries . keys + mask) . values. Spelled out, it keeps every score in memory, and copies the
// keys and values several times, to repeat, turn and scale them.
#include <algorithm>

#include "ops/attention.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace sprat::passes {
namespace {

constexpr int longest_search = 16;

// With no guard. Open sizes that happen to be equal would otherwise have to stay so.
bool always_equal(Dim a, Dim b) { return a.settled().identity() == b.settled().identity(); }

// The order in which a tensor visits the elements of another: nested loops, the outermost first.
struct Loop {
  Dim count;
  Dim stride;
  bool operator==(const Loop& other) const {
    return always_equal(count, other.count) && always_equal(stride, other.stride);
  }
};
using Walk = std::vector<Loop>;

Walk merged(const Walk& walk) {
  Walk result;
  for (const Loop& loop : walk) {
    if (loop.count == 1) continue;
    if (!result.empty() && always_equal(result.back().stride, loop.count * loop.stride)) {
      result.back() = {result.back().count * loop.count, loop.stride};
    } else {
      result.push_back(loop);
    }
  }
  return result;
}

// The walk of a tensor that takes `shape` and `strides` through one that walks as `source`. Each of its axes
// must be a whole number of turns of the source's loops, or a part of one.
std::optional<Walk> walk_through(const Walk& source, const Dims& shape, const Dims& strides) {
  Walk result;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) continue;
    if (strides[axis] <= 0) {
      if (strides[axis] < 0) return std::nullopt;
      result.push_back({shape[axis], 0});
      continue;
    }
    Walk loops;
    Dim skipped = strides[axis];
    Dim wanted = shape[axis];
    for (auto loop = source.rbegin(); loop != source.rend() && wanted > 1; ++loop) {
      const std::optional<Dim> step = common_part(skipped, loop->count);
      const std::optional<Dim> count = step ? common_part(wanted, loop->count / *step) : std::nullopt;
      if (!count) return std::nullopt;
      loops.push_back({*count, loop->stride * *step});
      skipped = skipped / *step;
      wanted = wanted / *count;
    }
    if (wanted > 1) return std::nullopt;
    result.insert(result.end(), loops.rbegin(), loops.rend());
  }
  return merged(result);
}

// Whether no two axes of a `strided` node overlap, so that their positions add without carrying.
bool has_separate_axes(Value node) {
  const auto [offset, strides] = ops::strides_of(node);
  Walk loops;
  for (int axis = 0; axis < node.rank(); ++axis) {
    if (strides[axis] != 0) loops.push_back({node.dims()[axis], strides[axis]});
  }
  // The order is only a guess, which the comparison below checks.
  std::ranges::sort(loops, std::greater(), [](const Loop& loop) { return loop.stride.hint(); });
  return offset == 0 && merged(loops) == merged({{node.input(0).elements(), 1}});
}

// The x and the number of x * number.
std::optional<std::pair<Value, double>> as_multiple(Value value) {
  const bool divides = is_binary(value, Binary::divide);
  if ((!divides && !is_binary(value, Binary::multiply)) || value.input(0).dims() != value.dims()) return {};
  const std::optional<double> number = scalar_of(value.input(1));
  if (!number) return {};
  return std::pair(value.input(0), divides ? 1 / *number : *number);
}

// A tensor as a multiple of another's elements.
struct Source {
  Value root;
  Walk walk;
  double factor = 1;
};

std::optional<Source> source_of(Value value, int depth = 0) {
  const auto product = as_multiple(value);
  const bool strided = value.is(ops::strided_op) && has_separate_axes(value);
  const bool turned = value.is(ops::transpose_op);
  if (depth == longest_search || (!product && !strided && !turned && under_reshape(value) == value))
    return Source{value, merged({{value.elements(), 1}})};
  std::optional<Source> source = source_of(value.input(0), depth + 1);
  if (source && product) source->factor *= product->second;
  if (!source || (!strided && !turned)) return source;
  const Dims strides =
      strided ? ops::strides_of(value).strides
              : permuted(dense_strides(value.input(0).dims()), value.attrs<TransposeAttrs>().order);
  const std::optional<Walk> walk = walk_through(source->walk, value.dims(), strides);
  if (!walk) return std::nullopt;
  return Source{source->root, *walk, source->factor};
}

// A product's second operand as [every matrix of the product, positions, size]. `turned` says that it lies
// as [size, positions].
std::optional<Source> matrices_of(Value product, bool turned) {
  const Value b = product.input(1);
  std::optional<Source> source = source_of(b);
  const int last = b.rank() - 1;
  Dims shape = with_dim(with_dim(product.dims(), last - 1, b.dims()[last - 1]), last, b.dims()[last]);
  Dims strides = dense_strides(b.dims());
  for (int axis = 0; axis < last - 1; ++axis) {
    if (b.dims()[axis] == 1) strides[axis] = 0;
  }
  if (turned) {
    std::swap(shape[last - 1], shape[last]);
    std::swap(strides[last - 1], strides[last]);
  }
  const std::optional<Walk> walk = source ? walk_through(source->walk, shape, strides) : std::nullopt;
  if (!walk) return std::nullopt;
  return Source{source->root, *walk, source->factor};
}

// Follows a value that nothing else reads back through reshapes and factors.
Value before_scaling(Value value, double& factor) {
  for (int depth = 0; depth < longest_search && has_one_reader(value); ++depth) {
    if (const auto product = as_multiple(value)) {
      factor *= product->second;
    } else if (under_reshape(value) == value) {
      return value;
    }
    value = value.input(0);
  }
  return {};
}

// The same where no factor may stand: one on either side of the softmax cannot be moved through it.
Value before_reshaping(Value value) {
  double factor = 1;
  const Value source = before_scaling(value, factor);
  return factor == 1 ? source : Value();
}

// The softmax behind a product's first operand. PyTorch's exporter turns its NaN into zeros.
Value softmax_behind(Value weights, AttentionAttrs& attrs) {
  Value softmax = before_reshaping(weights);
  if (softmax && softmax.is(ops::where_op)) {
    const Value test = before_reshaping(softmax.input(0));
    const Value kept = under_reshape(softmax.input(2));
    if (!test || !is_unary(test, Unary::is_nan) || under_reshape(test.input(0)) != kept || kept->uses != 2 ||
        scalar_of(softmax.input(1)) != 0.0 || softmax.input(0).dims() != softmax.dims() ||
        softmax.input(2).dims() != softmax.dims()) {
      return {};
    }
    softmax = kept;
    attrs.zero_masked_rows = attrs.zero_nan_rows = 1;
  }
  if (!softmax || !softmax.is(ops::softmax_op) || softmax.attrs<SoftmaxAttrs>().log != 0) return {};
  attrs.zero_masked_rows |= softmax.attrs<SoftmaxAttrs>().zero_masked_rows;
  return softmax;
}

// The product that gives the scores, its factor, and what is added to it.
struct Scores {
  Value product;
  double scale = 1;
  Value mask;
  Dims shape;  // Of the scores where the mask meets them.
};

std::optional<Scores> scores_behind(Value value, int depth = 0) {
  constexpr int most_masks = 3;
  Scores plain = {.shape = value.dims()};
  plain.product = before_scaling(value, plain.scale);
  const Value node = plain.product;
  if (!node) return std::nullopt;
  if (node.is(ops::matmul_op)) return plain;
  const bool adds = is_binary(node, Binary::add);
  if (plain.scale != 1 || depth == most_masks || (!adds && !node.is(ops::where_op))) return std::nullopt;
  for (const size_t side : {0, 1}) {
    const Value operand = node.input(adds ? side : 1 + side);
    Value term = node.input(adds ? 1 - side : 2 - side);
    if (!always_equal(operand.elements(), node.elements())) continue;
    std::optional<Scores> scores = scores_behind(operand, depth + 1);
    if (!scores || (scores->mask && scores->shape != node.dims())) continue;
    if (!adds) {
      // Only so low a filler takes a score's place when it is added.
      if (!(scalar_of(term).value_or(0) <= hidden_by_mask)) continue;
      const Value shown = scores->mask ? scores->mask : node.graph().scalar(0.0F);
      term = ops::where(node.input(0), side == 0 ? shown : term, side == 0 ? term : shown);
    } else if (scores->mask) {
      term = ops::binary(Binary::add, scores->mask, term);
    }
    scores->mask = ops::with_rank(term, node.rank());
    scores->shape = node.dims();
    return scores;
  }
  return std::nullopt;
}

// As `ops::attention` takes it.
Value shaped_mask(const Scores& scores, Dim batch) {
  const Dims& all = scores.shape;
  const int matrices = all.rank() - 2;
  Dims shape = with_dim(scores.mask.dims(), matrices + 1, all.back());
  int split = 0;
  while (split <= matrices && !always_equal(all.product(0, split), batch)) ++split;
  // Sequences and heads each vary wholly or not at all.
  const auto spread = [&](int first, int last) {
    if (shape.product(first, last) != 1)
      std::copy(all.begin() + first, all.begin() + last, shape.begin() + first);
    return shape.product(first, last);
  };
  const bool splits = split <= matrices;
  const Dim sequences = splits ? spread(0, split) : spread(0, matrices) == 1 ? 1 : batch;
  const Dim heads = splits ? spread(split, matrices) : shape.product(0, matrices) / sequences;
  return ops::reshape(ops::broadcast_to(scores.mask, shape), {sequences, heads, shape[matrices], all.back()});
}

struct Caches {
  Value keys;
  Value values;
  bool heads_first = true;
  double factor = 1;
};

// Keys or values where they lie before they are turned and repeated, if that is as a cache of `batch`
// sequences. `product` reads them.
Value stored_cache(const Source& source, Value product, bool turned, Dim batch, bool heads_first) {
  const Dims& shape = product.input(1).dims();
  const Dim positions = shape[shape.rank() - (turned ? 1 : 2)];
  const Dim size = shape[shape.rank() - (turned ? 2 : 1)];
  const auto heads = exact_quotient(source.root.elements(), batch * positions * size);
  if (!heads || *heads <= 0) return {};
  const auto group = exact_quotient(product.dims().product(0, product.rank() - 2), batch * *heads);
  if (!group || source.walk != merged({{batch, *heads * positions * size},
                                       {*heads, heads_first ? positions * size : size},
                                       {*group, 0},
                                       {positions, heads_first ? size : *heads * size},
                                       {size, 1}})) {
    return {};
  }
  return ops::reshape(source.root,
                      {batch, heads_first ? *heads : positions, heads_first ? positions : *heads, size});
}

// A product's second operand as it is, [batch, heads, positions, size]. None if it is broadcast.
Value plain_cache(Value product, bool turned, Dim batch, Dim matrices) {
  Value b = product.input(1);
  const int last = b.rank() - 1;
  if (b.dims().product(0, last - 1) != matrices) return {};
  if (turned) b = ops::move_axis(b, last, last - 1);
  return ops::reshape(b, {batch, matrices / batch, b.dims()[last - 1], b.dims()[last]});
}

std::optional<Caches> caches_of(Value scores, Value node, Dim usual_batch) {
  const bool keys_turned = scores.attrs<MatmulAttrs>().transposed_b == 0;
  const bool values_turned = node.attrs<MatmulAttrs>().transposed_b != 0;
  const Dim matrices = node.dims().product(0, node.rank() - 2);
  const auto keys = matrices_of(scores, keys_turned);
  const auto values = matrices_of(node, values_turned);
  if (keys && values && values->factor == 1 && !keys->walk.empty()) {
    for (const Dim batch : {usual_batch, keys->walk[0].count}) {
      for (const bool heads_first : {true, false}) {
        const Caches stored = {stored_cache(*keys, scores, keys_turned, batch, heads_first),
                               stored_cache(*values, node, values_turned, batch, heads_first), heads_first,
                               keys->factor};
        const int heads = heads_first ? 1 : 2;
        if (stored.keys && stored.values && stored.keys.dims()[heads] == stored.values.dims()[heads])
          return stored;
      }
    }
  }
  const Caches plain = {plain_cache(scores, keys_turned, usual_batch, matrices),
                        plain_cache(node, values_turned, usual_batch, matrices)};
  return plain.keys && plain.values ? std::optional(plain) : std::nullopt;
}

Value find_attention(Value node) {
  if (!node.is(ops::matmul_op) || node.dtype() != DType::float32 || node.is_empty()) return {};
  AttentionAttrs attrs;
  const Value softmax = softmax_behind(node.input(0), attrs);
  const std::optional<Scores> scores = softmax ? scores_behind(softmax.input(0)) : std::nullopt;
  if (!scores || scores->product.input(0).is_empty()) return {};

  // The rows of heads that share their keys may be stacked in both products, and apart where the mask comes.
  const Value product = scores->product;
  const Dim stacked_rows = node.dims()[node.rank() - 2];
  const Dim matrices = node.dims().product(0, node.rank() - 2);
  const Dim positions = node.input(0).dims().back();
  const Dim size = product.input(0).dims().back();
  const auto has_all_scores = [&](const Dims& shape) {
    return shape.rank() >= 2 && shape.back() == positions &&
           shape.elements() == matrices * stacked_rows * positions;
  };
  if (positions == 0 ||
      !std::ranges::all_of(std::initializer_list<Dims>{softmax.dims(), scores->shape, product.dims()},
                           has_all_scores) ||
      product.dims()[product.rank() - 2] != stacked_rows ||
      product.input(0).elements() != matrices * stacked_rows * size) {
    return {};
  }
  const Dim rows = scores->mask ? scores->shape[scores->shape.rank() - 2] : stacked_rows;
  const std::optional<Dim> stacked = exact_quotient(stacked_rows, rows);
  const auto caches = stacked ? caches_of(product, node, node.rank() > 3 ? node.dims()[0] : 1) : std::nullopt;
  if (!caches) return {};

  double factor = scores->scale * caches->factor;
  Value queries = product.input(0);
  if (const auto multiple = as_multiple(under_reshape(queries))) {
    queries = multiple->first;
    factor *= multiple->second;
  }
  attrs.scale = factor;
  attrs.heads_first = caches->heads_first ? 1 : 0;
  const Dim batch = caches->keys.dims()[0];
  const auto swapped = [](Value x) { return ops::transpose(x, {0, 2, 1, 3}); };
  const Value result = ops::attention(
      swapped(ops::reshape(queries, {batch, matrices / batch * *stacked, rows, size})), caches->keys,
      caches->values, scores->mask ? shaped_mask(*scores, batch) : Value(), attrs);
  return ops::reshape(swapped(result), node.dims());
}

}  // namespace

bool recognise_attention(Graph& graph) { return rewrite(graph, find_attention); }

}  // namespace sprat::passes
