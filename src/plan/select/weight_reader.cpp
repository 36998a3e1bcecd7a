#include "plan/select/weight_reader.h"

#include <algorithm>

#include "ops/layout.h"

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

}  // namespace

WeightReader::WeightReader(Value weights)
    : outputs_(weights.shape()[0]), row_bytes_(static_cast<int64_t>(weights.type().bytes()) / outputs_) {
  add_parts(weights, outputs_);
}

void WeightReader::add_parts(Value value, int64_t outputs) {
  int64_t turned_bytes = 0;
  for (; !value->bytes; value = value.input(0)) {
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
  if (!value->bytes && turned_bytes == 0 && outputs == outputs_ && value.is(ops::concat_op) &&
      value.attrs<ConcatAttrs>().axis == 0 && value.shape()[0] == outputs) {
    for (const Value part : value->inputs) add_parts(part, part.shape()[0]);
  } else if (outputs > 0) {
    parts_.push_back({value->bytes ? *value->bytes : evaluate(value), outputs, turned_bytes});
  }
}

WeightRows WeightReader::rows(int64_t first, int64_t count) {
  int64_t start = 0;
  for (const Part& part : parts_) {
    if (part.turned_bytes == 0 && first >= start && first + count <= start + part.outputs)
      return {part.bytes.data() + (first - start) * row_bytes_, row_bytes_, count};
    start += part.outputs;
  }
  if (first < first_held_ || (first + count - first_held_) * row_bytes_ > std::ssize(held_)) {
    // So many take whole cache lines from transposed weights.
    constexpr int64_t fewest_held = 64;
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
      } else if (taken > 0) {
        std::copy_n(part.bytes.data() + (from - start) * row_bytes_, taken * row_bytes_,
                    &held_[(from - first) * row_bytes_]);
      }
      start += part.outputs;
    }
  }
  return {&held_[(first - first_held_) * row_bytes_], row_bytes_, count};
}

Value under_layout(Value weights) {
  while ((weights.is(ops::view_op) && weights.input(0).dtype() == weights.dtype()) ||
         weights.is(ops::transpose_op))
    weights = weights.input(0);
  return weights;
}

}  // namespace sprat
