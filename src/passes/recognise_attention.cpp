// Finds softmax(queries . keys + mask) . values where the keys lie in a cache or serve several heads. Spelled
// out, each token would copy the whole cache several times, to repeat, turn and scale it.
#include <algorithm>

#include "ops/attention.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace sprat::passes {
namespace {

constexpr int longest_search = 16;

// The order in which a tensor visits the elements of another: nested loops, the outermost first.
struct Loop {
  Dim count;
  Dim stride;
  bool operator==(const Loop&) const = default;
};
using Walk = std::vector<Loop>;

Walk merged(const Walk& walk) {
  Walk result;
  for (const Loop& loop : walk) {
    if (loop.count == 1) continue;
    if (!result.empty() && result.back().stride == loop.count * loop.stride) {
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

// [rows, positions], if all heads have the same.
Value shared_mask(Value mask, Dim rows, Dim positions) {
  const Dims& shape = mask.dims();
  const bool one_row = shape.elements() == positions;
  if (shape.back() != positions ||
      (!one_row && (shape.elements() != rows * positions || shape[mask.rank() - 2] != rows)))
    return {};
  return ops::broadcast_to(ops::reshape(mask, {one_row ? 1 : rows, positions}), {rows, positions});
}

Value find_attention(Value node) {
  if (!node.is(ops::matmul_op) || node.dtype() != DType::float32 || node.is_empty()) return {};
  const Value softmax = before_reshaping(node.input(0));
  if (!softmax || !softmax.is(ops::softmax_op) || softmax.attrs<SoftmaxAttrs>().log != 0) return {};
  const Value sum = before_reshaping(softmax.input(0));
  if (!sum || !is_binary(sum, Binary::add)) return {};
  const size_t scores_at = sum.input(0).dims() == sum.dims() ? 0 : 1;
  double scale = 1;
  const Value scores = before_scaling(sum.input(scores_at), scale);
  if (!scores || !scores.is(ops::matmul_op)) return {};

  const Dim rows = node.dims()[node.rank() - 2];
  const Dim size = node.dims().back();
  const Dim positions = node.input(0).dims().back();
  const Dim heads = node.elements() / (rows * size);
  const auto has_all_scores = [&](Value x) {
    return x.rank() >= 2 && x.dims().back() == positions && x.elements() == heads * rows * positions;
  };
  const Value queries = scores.input(0);
  if (positions == 0 ||
      !std::ranges::all_of(std::initializer_list<Value>{softmax, sum, scores}, has_all_scores) ||
      scores.dims()[scores.rank() - 2] != rows || queries.dims().back() != size ||
      queries.elements() != node.elements()) {
    return {};
  }
  const auto keys = matrices_of(scores, scores.attrs<MatmulAttrs>().transposed_b == 0);
  const auto values = matrices_of(node, node.attrs<MatmulAttrs>().transposed_b != 0);
  if (!keys || !values || keys->walk != values->walk || values->factor != 1) return {};
  const Dim stored = keys->root.elements();
  const Dim key_heads = stored / (positions * size);
  if (key_heads == 0 || stored % (positions * size) != 0 || heads % key_heads != 0 ||
      values->root.elements() != stored) {
    return {};
  }
  if (key_heads == heads && !keys->root.is(ops::scatter_op) && !keys->root.is(state_op)) return {};

  const Dim group = heads / key_heads;
  const bool heads_first =
      keys->walk == merged({{key_heads, positions * size}, {group, 0}, {positions, size}, {size, 1}});
  if (!heads_first &&
      keys->walk != merged({{key_heads, size}, {group, 0}, {positions, key_heads * size}, {size, 1}}))
    return {};
  const Value mask = shared_mask(sum.input(1 - scores_at), rows, positions);
  if (!mask) return {};
  const Dims cache = heads_first ? Dims{1, key_heads, positions, size} : Dims{1, positions, key_heads, size};
  const auto swapped = [](Value x) { return ops::transpose(x, {0, 2, 1, 3}); };
  const Value result = ops::attention(
      swapped(ops::reshape(queries, {1, heads, rows, size})), ops::reshape(keys->root, cache),
      ops::reshape(values->root, cache), mask,
      {scale * keys->factor, heads_first ? 1 : 0, softmax.attrs<SoftmaxAttrs>().zero_masked_rows});
  return ops::reshape(swapped(result), node.dims());
}

}  // namespace

bool recognise_attention(Graph& graph) { return rewrite(graph, find_attention); }

}  // namespace sprat::passes
