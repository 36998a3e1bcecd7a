#include "import/torchscript/tensors.h"

#include <algorithm>

#include "import/aten/compose.h"

namespace sprat::torchscript {
namespace {

// Bounds the recursion from a view to its base.
constexpr int deepest_view = 64;

Value under_reshape(Value value) { return value.is(ops::view_op) ? value.input(0) : value; }

// `base` with `part` in the place of the elements that `view` picks. What the view makes of the elements'
// positions shows which those are.
Value with_part(Value base, const Tensor::View& view, Value part) {
  const Dims& shape = base.dims();
  const Value numbers = ops::iota(base.graph(), DType::int32, base.elements());
  const Value positions = view(ops::reshape(numbers, shape));
  const Value moved = under_reshape(positions);
  if (moved == numbers) return ops::reshape(part, shape);
  const bool one_move = !moved->inputs.empty() && under_reshape(moved.input(0)) == numbers;
  if (one_move && moved.is(ops::transpose_op)) {
    const Shape back = inverse_order(moved.attrs<TransposeAttrs>().order);
    return ops::reshape(ops::transpose(ops::reshape(part, moved.dims()), back), shape);
  }
  const bool of_base = one_move && moved.input(0).dims() == shape;
  if (of_base && moved.is(ops::gather_op))
    return ops::scatter(base, moved.input(1), ops::reshape(part, moved.dims()), moved.attrs<IndexAttrs>());
  for (int axis = 0; of_base && moved.is(ops::slice_op) && axis < base.rank(); ++axis) {
    if (moved.dims() != with_dim(shape, axis, moved.dims()[axis])) continue;
    const Dim start = ops::starts_of(moved)[axis];
    const Dim end = start + moved.dims()[axis];
    return ops::concat({ops::slice_axis(base, axis, 0, start), ops::reshape(part, moved.dims()),
                        ops::slice_axis(base, axis, end, shape[axis] - end)},
                       axis);
  }
  return ops::reshape(
      ops::scatter(aten::flattened(base), aten::flattened(positions), aten::flattened(part), {}), shape);
}

}  // namespace

uint64_t Tensor::Writes::total() const {
  uint64_t sum = 0;
  for (const std::shared_ptr<uint64_t>& counter : counters_) sum += *counter;
  return sum;
}

Tensor::Writes Tensor::writes() const {
  Writes copy = writes_;
  copy.seen_ = copy.total();
  return copy;
}

Value Tensor::read() {
  if (!writes_.has_grown()) return value_;
  if (base_ == nullptr || imaginary) {
    fail(Code::unsupported,
         "it reads a tensor after writing in place to one that may or may not share its memory, such as a "
         "reshape of it or what a branch gives. Add .clone() before the write, and save the model again");
  }
  value_ = view_(base_->read());
  writes_.seen_ = writes_.total();
  return value_;
}

void Tensor::write(Value value) {
  if (is_read_only()) {
    fail(Code::unsupported,
         "it writes in place to a tensor that cannot pass that on: a batch norm's count, one that the model "
         "holds "
         "under two names, or a part of a complex one. Call model.eval() before saving, or add .clone() "
         "before "
         "the write");
  }
  // PyTorch itself refuses to write all of such a tensor.
  if (base_ != nullptr && root().may_overlap) {
    fail(Code::unsupported,
         "it writes in place to a part of a tensor whose elements may or may not share memory with each "
         "other. Add .clone() before the write, and save the model again");
  }
  if (base_ == nullptr) {
    for (const std::shared_ptr<uint64_t>& counter : writes_.counters_) ++*counter;
  } else {
    // A view that shows an element twice would write its old value back too, so the write goes past it.
    Tensor* target = base_;
    View view = view_;
    for (; target->may_overlap_; target = target->base_)
      view = [outer = view, inner = target->view_](Value base) { return outer(inner(base)); };
    target->write(with_part(target->read(), view, value));
  }
  value_ = value;
  writes_.seen_ = writes_.total();
}

void Tensor::write_back(Value value) { write(ops::reshape(value, read().dims())); }

void Tensor::become_view(Tensor& base, View view) {
  perhaps_share(base);
  if (base.depth_ == deepest_view) return;
  base_ = &base;
  view_ = std::move(view);
  depth_ = base.depth_ + 1;
  may_overlap_ = base.may_overlap_ || under_reshape(value_).is(ops::strided_op);
}

void Tensor::perhaps_share(Tensor& base) {
  stored = base.stored;
  writes_ = base.writes();
}

void Tensor::also_share(const Tensor& base) {
  stored |= base.stored;
  std::vector<std::shared_ptr<uint64_t>> both;
  std::ranges::set_union(writes_.counters_, base.writes_.counters_, std::back_inserter(both));
  // Each branch in a row adds one.
  value_.graph().count_tracing(both.size() / 4);
  writes_.counters_ = std::move(both);
  writes_.seen_ = writes_.total();
}

bool Tensor::may_share(const Tensor& other) const {
  return std::ranges::any_of(other.writes_.counters_, [&](const std::shared_ptr<uint64_t>& counter) {
    return std::ranges::binary_search(writes_.counters_, counter);
  });
}

}  // namespace sprat::torchscript
