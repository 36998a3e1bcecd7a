#include "import/torchscript/tensors.h"

#include "import/aten/compose.h"

namespace sprat::torchscript {
namespace {

// Bounds the recursion from a view to its base.
constexpr int deepest_view = 64;

Value under_reshape(Value value) { return value.is(ops::view_op) ? value.input(0) : value; }

// `base` with `part` in the place of the elements that `view` picks. What the view makes of the elements'
// positions shows which those are.
Value with_part(Value base, const Tensor::View& view, Value part) {
  const Value numbers = ops::iota(base.graph(), DType::int32, base.type().elements());
  const Value positions = view(ops::reshape(numbers, base.shape()));
  const Value moved = under_reshape(positions);
  if (moved == numbers) return ops::reshape(part, base.shape());
  const bool one_move = !moved->inputs.empty() && under_reshape(moved.input(0)) == numbers;
  if (one_move && moved.is(ops::transpose_op)) {
    const Shape back = inverse_order(moved.attrs<TransposeAttrs>().order);
    return ops::reshape(ops::transpose(ops::reshape(part, moved.shape()), back), base.shape());
  }
  const bool one_cut = one_move && moved.is(ops::slice_op) && moved.input(0).shape() == base.shape();
  for (int axis = 0; one_cut && axis < base.rank(); ++axis) {
    if (moved.shape() != with_dim(base.shape(), axis, moved.shape()[axis])) continue;
    const int64_t start = moved.attrs<SliceAttrs>().starts[axis];
    const int64_t end = start + moved.shape()[axis];
    return ops::concat({ops::slice_axis(base, axis, 0, start), ops::reshape(part, moved.shape()),
                        ops::slice_axis(base, axis, end, base.shape()[axis] - end)},
                       axis);
  }
  return ops::reshape(
      ops::scatter(aten::flattened(base), aten::flattened(positions), aten::flattened(part), {}),
      base.shape());
}

}  // namespace

Value Tensor::read() {
  if (writes_seen_ == *writes_) return value_;
  if (base_ == nullptr) {
    fail(
        Code::unsupported,
        "it reads a tensor after writing in place to a reshape of it, which may or may not share its memory. "
        "Add .clone() before the write, and save the model again");
  }
  value_ = view_(base_->read());
  writes_seen_ = *writes_;
  return value_;
}

void Tensor::write(Value value) {
  if (root().stored) {
    fail(Code::unsupported,
         "it changes one of the model's own tensors, and state is not supported in TorchScript. Call "
         "model.eval() before saving, or pass the state in and out");
  }
  // PyTorch itself refuses to write all of such a tensor.
  if (base_ != nullptr && root().may_overlap) {
    fail(Code::unsupported,
         "it writes in place to a part of a tensor whose elements may or may not share memory with each "
         "other. Add "
         ".clone() before the write, and save the model again");
  }
  if (base_ == nullptr) {
    ++*writes_;
  } else {
    // A view that shows an element twice would write its old value back too, so the write goes past it.
    Tensor* target = base_;
    View view = view_;
    for (; target->may_overlap_; target = target->base_)
      view = [outer = view, inner = target->view_](Value base) { return outer(inner(base)); };
    target->write(with_part(target->read(), view, value));
  }
  value_ = value;
  writes_seen_ = *writes_;
}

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
  writes_ = base.writes_;
  writes_seen_ = *writes_;
}

}  // namespace sprat::torchscript
