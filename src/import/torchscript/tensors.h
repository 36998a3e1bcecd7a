// PyTorch's tensors can be written in place and share memory; a graph's values cannot. So a Tensor is a cell
// that holds its present value, and a view knows how to derive its own from its base's.
//
// Whether `reshape` and `contiguous` share or copy depends on strides, which are followed only while they are
// plain. Where it is in doubt, a write to one side makes reading the other an error.
#pragma once

#include <functional>
#include <memory>

#include "graph/graph.h"

namespace sprat::torchscript {

class Tensor {
 public:
  using View = std::function<Value(Value base)>;
  enum class Layout {
    row_major,
    sliced,  // Row-major, perhaps with gaps.
    channels_last,
    permuted,  // Dense, and not row-major.
    unknown,
  };

  explicit Tensor(Value value) : value_(value) {}

  // For a quantized tensor, the real numbers that its codes stand for.
  Value read();
  // `value` has the tensor's type.
  void write(Value value);

  // Both are for a new tensor, and `base` must outlive it.
  void become_view(Tensor& base, View view);
  void perhaps_share(Tensor& base);

  std::optional<TensorType> codes;  // The dtype and Quant of a tensor that has one scale.
  Layout layout = Layout::row_major;
  bool may_overlap = false;  // Several of its elements may be one in memory.
  bool stored = false;       // It belongs to the module, and so outlives the call.

 private:
  Tensor& root() { return base_ == nullptr ? *this : base_->root(); }

  Value value_;
  Tensor* base_ = nullptr;
  View view_;
  int depth_ = 0;
  bool may_overlap_ = false;  // As after `expand` and `unfold`. Only a view does.
  // Counts the writes to all tensors that may share memory with this one. `value_` knows of `writes_seen_`.
  std::shared_ptr<uint64_t> writes_ = std::make_shared<uint64_t>(0);
  uint64_t writes_seen_ = 0;
};

}  // namespace sprat::torchscript
