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

  // Counts the writes to all memory that a tensor may lie in.
  class Writes {
   public:
    bool has_grown() const { return total() != seen_; }

   private:
    friend class Tensor;

    uint64_t total() const;

    std::vector<std::shared_ptr<uint64_t>> counters_;  // Sorted.
    uint64_t seen_ = 0;
  };

  explicit Tensor(Value value) : value_(value) { writes_.counters_ = {std::make_shared<uint64_t>(0)}; }

  // For a quantized tensor, the real numbers that its codes stand for.
  Value read();
  // Of the right type, but perhaps from before a write.
  Value last_value() const { return value_; }
  // `value` has the tensor's type.
  void write(Value value);

  // What a sub-program has made of it, whose sizes are known to be its own.
  void write_back(Value value);

  // These are for a new tensor, and `base` must outlive it. The last adds to what it may share already.
  void become_view(Tensor& base, View view);
  void perhaps_share(Tensor& base);
  void also_share(const Tensor& base);

  bool may_share(const Tensor& other) const;
  bool is_read_only() const { return stored || (base_ != nullptr && base_->is_read_only()); }
  // Equal for the tensors of one storage in the file, and for their views.
  const void* memory() const { return writes_.counters_[0].get(); }
  // From now on.
  Writes writes() const;

  std::optional<TensorType> codes;  // The dtype and Quant of a tensor that has one scale.
  Value imaginary;  // Of a complex tensor, which is never written. `read` gives the real part.
  Layout layout = Layout::row_major;
  bool may_overlap = false;  // Several of its elements may be one in memory.
  bool stored = false;       // It outlives the trace, which could not pass a write on.
  bool is_rows = false;      // It stands for all that a sub-program has appended to a list (ops/control.h).

 private:
  Tensor& root() { return base_ == nullptr ? *this : base_->root(); }

  Value value_;
  Tensor* base_ = nullptr;
  View view_;
  int depth_ = 0;
  bool may_overlap_ = false;  // As after `expand` and `unfold`. Only a view does.
  Writes writes_;             // Since `value_` was right.
};

}  // namespace sprat::torchscript
