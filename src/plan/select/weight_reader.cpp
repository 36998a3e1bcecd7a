#include "plan/select/weight_reader.h"

#include <algorithm>

#include "ops/layout.h"
#include "passes/rewrite.h"

namespace sprat {
namespace {

// Whether a transpose only swaps its result's first axes, which have `rows` elements, with the others.
bool turns_matrix(Value node, int64_t rows) {
  if (!node.is(ops::transpose_op)) return false;
  const Shape& order = node.attrs<TransposeAttrs>().order;
  const int rank = node.rank();
  for (int axis = 0; axis < rank; ++axis) {
    if (order[axis] != (order[0] + axis) % rank) return false;
  }
  return node.shape().product(0, rank - order[0]) == rows;
}

// Whether a transpose only moves the inputs of `outputs` float filters behind their taps.
bool turns_filters(Value node, int64_t outputs) {
  return node.is(ops::transpose_op) && node.dtype() == DType::float32 &&
         node.attrs<TransposeAttrs>().order == Shape{0, 2, 3, 1} && node.shape()[0] == outputs;
}

// From [inputs, taps] to [taps, inputs].
void turn_filter(std::byte* __restrict to, const std::byte* __restrict from, int64_t inputs, int64_t taps) {
  // Squares of words need four taps.
  if (taps >= 4) return transpose_words(to, 4 * inputs, from, 4 * taps, inputs, taps, 4);
  for (int64_t tap = 0; tap < taps; ++tap) {
    for (int64_t input = 0; input < inputs; ++input, to += 4)
      std::memcpy(to, from + 4 * (input * taps + tap), 4);
  }
}

}  // namespace

WeightReader::WeightReader(Value weights)
    : outputs_(weights.shape()[0]), row_bytes_(static_cast<int64_t>(weights.type().bytes()) / outputs_) {
  add_parts(weights, outputs_);
}

void WeightReader::add_parts(Value value, int64_t outputs) {
  int64_t turned_bytes = 0;
  for (;; value = value.input(0)) {
    const auto element_bytes = static_cast<int64_t>(byte_size(value.dtype()));
    if (value.is(ops::view_op)) continue;
    if (turned_bytes == 0 && turns_matrix(value, outputs)) {
      turned_bytes = element_bytes;
    } else if (turned_bytes == element_bytes && turns_matrix(value, row_bytes_ / element_bytes)) {
      turned_bytes = 0;
    } else {
      break;
    }
  }
  if (turned_bytes == 0 && outputs > 0 && turns_filters(value, outputs)) {
    parts_.push_back({unaligned_bytes(value.input(0)), outputs, 0, value.shape().product(1, 3)});
  } else if (turned_bytes == 0 && outputs == outputs_ && value.is(ops::concat_op) &&
             value.attrs<ConcatAttrs>().axis == 0 && value.shape()[0] == outputs) {
    for (const Value part : value->inputs) add_parts(part, part.shape()[0]);
  } else if (outputs > 0) {
    parts_.push_back({unaligned_bytes(value), outputs, turned_bytes});
  }
}

WeightRows WeightReader::rows(int64_t first, int64_t count) {
  int64_t start = 0;
  for (const Part& part : parts_) {
    if (part.is_in_rows() && first >= start && first + count <= start + part.outputs)
      return {part.bytes.data() + (first - start) * row_bytes_, row_bytes_, count};
    start += part.outputs;
  }
  if (first < first_held_ || (first + count - first_held_) * row_bytes_ > std::ssize(held_)) {
    // So many take whole cache lines from transposed weights.
    const int64_t fewest_held = parts_[0].taps == 0 ? 64 : 1;
    const int64_t end = std::min(outputs_, first + std::max(count, fewest_held));
    first_held_ = first;
    held_.resize((end - first) * row_bytes_);
    start = 0;
    for (const Part& part : parts_) {
      const int64_t from = std::max(first, start);
      const int64_t taken = std::min(end, start + part.outputs) - from;
      if (const int64_t size = part.turned_bytes; taken > 0 && size != 0) {
        transpose_words(&held_[(from - first) * row_bytes_], row_bytes_,
                        part.bytes.data() + (from - start) * size, part.outputs * size, row_bytes_ / size,
                        taken, size);
      } else if (part.taps != 0) {
        for (int64_t output = from; output < from + taken; ++output) {
          turn_filter(&held_[(output - first) * row_bytes_],
                      part.bytes.data() + (output - start) * row_bytes_, row_bytes_ / 4 / part.taps,
                      part.taps);
        }
      } else if (taken > 0) {
        std::copy_n(part.bytes.data() + (from - start) * row_bytes_, taken * row_bytes_,
                    &held_[(from - first) * row_bytes_]);
      }
      start += part.outputs;
    }
  }
  return {&held_[(first - first_held_) * row_bytes_], row_bytes_, count};
}

StoredFilters stored_filters(Value weights) {
  const Value source = passes::under_reshape(weights);
  if (!turns_filters(source, weights.shape()[0]) || source.shape()[3] != weights.shape().back())
    return {source, false};
  return {passes::under_reshape(source.input(0)), true};
}

Bytes unaligned_bytes(Value constant) {
  while (constant.is(ops::view_op)) constant = constant.input(0);
  return constant.is(constant_op) ? *constant->bytes : evaluate(constant);
}

Value under_layout(Value weights) {
  while ((weights.is(ops::view_op) && weights.input(0).dtype() == weights.dtype()) ||
         weights.is(ops::transpose_op))
    weights = weights.input(0);
  return weights;
}

}  // namespace sprat
