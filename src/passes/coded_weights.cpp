#include "passes/coded_weights.h"

#include <algorithm>

#include "passes/rewrite.h"

namespace sprat::passes {
namespace {

// Importers put only a few layout operators between the codes and the layer.
constexpr int longest_recipe = 12;

// Element number i has the scale scales[i / run % count], which no reshape changes.
struct Coded {
  Value codes;
  Value scales;  // [count].
  int64_t run = 1;

  int64_t count() const { return scales.shape()[0]; }
};

// `zero_points` broadcast to the codes.
Value centred(Value codes, Value zero_points) {
  const std::vector<double> zeros = elements_of(zero_points);
  const auto all_are = [&](double zero) { return std::ranges::count(zeros, zero) == std::ssize(zeros); };
  if (codes.dtype() == DType::int8 && all_are(0)) return ops::retag(codes, {});
  if (codes.dtype() == DType::uint8 && all_are(128)) return ops::flip_sign(ops::retag(codes, {}));
  const auto [lowest, highest] = std::ranges::minmax(zeros);
  if (lowest < code_range(codes.dtype()).min || highest > code_range(codes.dtype()).max) return {};
  const DType dtype = codes.dtype() == DType::uint4 ? DType::int8 : DType::int16;
  return ops::binary(Binary::subtract, ops::cast(codes, dtype), ops::cast(zero_points, dtype));
}

std::optional<Coded> from_dequantize(Value node) {
  Graph& graph = node.graph();
  Value codes = node.input(0);
  if (bit_width(codes.dtype()) > 8) return std::nullopt;
  if (node.is(ops::dequantize_op)) {
    return Coded{centred(codes, graph.scalar(codes.quant().zero_point)),
                 graph.constant<float>({1}, {codes.quant().scale})};
  }
  const Shape& shape = node.shape();
  const Shape& blocks = node.input(1).shape();
  int first = 0;
  int last = node.rank();
  while (last > 0 && blocks[last - 1] == 1) --last;
  while (first < last && blocks[first] == 1) ++first;
  if (first < last && blocks.product(first, last - 1) != shape.product(first, last - 1)) return std::nullopt;
  const int64_t count = blocks.elements();
  const int64_t run = shape.product(first, node.rank()) / count;
  const Value zero_points =
      node->inputs.size() > 2 ? ops::reshape(node.input(2), {count, 1}) : graph.scalar(int32_t{0});
  codes = centred(ops::reshape(codes, {shape.product(0, first), count, run}), zero_points);
  if (!codes) return std::nullopt;
  return Coded{ops::reshape(codes, shape), ops::reshape(node.input(1), {count}), run};
}

// With the scales spelled out for all of the tensor, one for each run of `run` elements.
std::optional<Coded> with_run(const Coded& coded, int64_t run) {
  const int64_t elements = coded.codes.type().elements();
  const int64_t old_run = coded.count() == 1 ? elements : coded.run;
  if (old_run % run != 0) return std::nullopt;
  const Shape repeats = {elements / old_run / coded.count(), coded.count(), old_run / run};
  const Value scales = ops::broadcast_to(ops::reshape(coded.scales, {1, coded.count(), 1}), repeats);
  return Coded{coded.codes, ops::reshape(scales, {elements / run}), run};
}

int64_t row_size(Value weights) { return weights.shape().product(1, weights.rank()); }

// The distance between the elements that share a scale's axis, after a transpose or `strided` that has these
// strides and offset. None if that axis is cut, reversed or mixed with another.
std::optional<int64_t> moved_run(const Coded& coded, const Shape& shape, const Shape& strides,
                                 int64_t offset) {
  const int64_t period = coded.run * coded.count();
  std::optional<int64_t> run;
  int64_t lowest = offset % period;
  int64_t highest = lowest;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!run && shape[axis] == coded.count() && strides[axis] == coded.run) {
      run = shape.product(axis + 1, shape.rank());
    } else {
      (strides[axis] < 0 ? lowest : highest) += strides[axis] % period * (shape[axis] - 1);
    }
  }
  return lowest >= 0 && highest < coded.run ? run : std::nullopt;
}

std::optional<Coded> codes_behind(Value node, int depth);

std::optional<Coded> from_concat(Value node, int depth) {
  if (node.attrs<ConcatAttrs>().axis != 0) return std::nullopt;
  std::vector<Value> codes;
  std::vector<Value> scales;
  for (const Value part : node->inputs) {
    // The budget shrinks fast here, since the search branches.
    std::optional<Coded> coded = codes_behind(part, depth + (longest_recipe - depth + 2) / 3);
    if (coded) coded = with_run(*coded, row_size(node));
    if (!coded || (!codes.empty() && coded->codes.dtype() != codes[0].dtype())) return std::nullopt;
    codes.push_back(coded->codes);
    scales.push_back(coded->scales);
  }
  return Coded{ops::concat(codes, 0), ops::concat(scales, 0), row_size(node)};
}

std::optional<Coded> from_product(Value node, int depth) {
  const Value factors = node.input(1);
  const int64_t outputs = factors.type().elements();
  if (node.rank() == 0 || factors.shape()[0] != outputs || node.input(0).shape() != node.shape())
    return std::nullopt;
  const std::optional<Coded> coded = codes_behind(node.input(0), depth + 1);
  if (!coded || coded->count() != 1) return std::nullopt;
  return Coded{coded->codes, ops::binary(Binary::multiply, ops::reshape(factors, {outputs}), coded->scales),
               row_size(node)};
}

std::optional<Coded> codes_behind(Value node, int depth) {
  if (depth >= longest_recipe || node.type().elements() == 0) return std::nullopt;
  if (node.is(ops::dequantize_op) || node.is(ops::dequantize_axis_op)) return from_dequantize(node);
  if (node.is(ops::concat_op)) return from_concat(node, depth);
  if (node.is(ops::cast_op) && node.dtype() == DType::float32 && node.input(0).dtype() == DType::int8)
    return Coded{ops::retag(node.input(0), {}), node.graph().constant<float>({1}, {1})};
  if (is_binary(node, Binary::multiply)) return from_product(node, depth);
  if (!only_moves_elements(node)) return std::nullopt;
  const Value x = node.input(0);
  if (node.is(ops::transpose_op) && x.is(ops::transpose_op)) {
    const Shape order = permuted(x.attrs<TransposeAttrs>().order, node.attrs<TransposeAttrs>().order);
    return codes_behind(ops::transpose(x.input(0), order), depth + 1);
  }
  std::optional<Coded> coded = codes_behind(x, depth + 1);
  if (!coded) return std::nullopt;
  std::optional<int64_t> run;
  if (node.is(ops::view_op) || coded->count() == 1) {
    run = coded->run;
  } else if (node.is(ops::transpose_op)) {
    const Shape strides = permuted(dense_strides(x.shape()), node.attrs<TransposeAttrs>().order);
    run = moved_run(*coded, node.shape(), strides, 0);
  } else if (node.is(ops::strided_op)) {
    run = moved_run(*coded, node.shape(), node.attrs<StridedAttrs>().strides,
                    node.attrs<StridedAttrs>().offset);
  }
  if (!run) return std::nullopt;
  const Value codes = rebuild(node, with_first(node, coded->codes), {coded->codes.dtype(), node.shape()});
  return Coded{codes, coded->scales, *run};
}

}  // namespace

Value CodedWeights::scales_of_each_output() const {
  return ops::broadcast_to(scales, {codes.shape()[0], scales.shape()[1]});
}

bool sums_fit_32_bits(Value codes) {
  return row_size(codes) <= INT32_MAX / (codes.dtype() == DType::int8 ? 255 * 128 : 255 * 255);
}

bool is_dequantized(Value weights) {
  for (int depth = 0; depth < longest_recipe && (only_moves_elements(weights) || weights.is(ops::concat_op));
       ++depth) {
    weights = weights.input(0);
  }
  return weights.is_constant() && (weights.is(ops::dequantize_op) || weights.is(ops::dequantize_axis_op));
}

std::optional<CodedWeights> coded_weights(Value weights) {
  if (!weights.is_constant()) return std::nullopt;
  std::optional<Coded> coded = codes_behind(weights, 0);
  if (!coded) return std::nullopt;
  if (coded->count() == 1) return CodedWeights{coded->codes, ops::reshape(coded->scales, {1, 1})};
  const int64_t row = row_size(weights);
  const int64_t run = std::min(coded->run, row);
  // Scales that repeat within a row run along the inputs.
  if (row % run != 0 || coded->run * coded->count() <= row) return std::nullopt;
  coded = with_run(*coded, run);
  if (!coded) return std::nullopt;
  return CodedWeights{coded->codes, ops::reshape(coded->scales, {weights.shape()[0], row / run})};
}

}  // namespace sprat::passes
