// Operators that move elements and compute nothing. They take any dtype but uint4 (which `view` takes too),
// keep a Quant, and return their operand where they would change nothing. Axes are never negative.
#pragma once

#include "graph/graph.h"
#include "ops/scalar.h"

namespace sprat {

struct TransposeAttrs {
  Shape order;  // The result's axis i is the operand's axis order[i].
};

struct SliceAttrs {
  Shape starts;  // The sizes are the result's shape.
};

struct StridedAttrs {
  int64_t offset = 0;  // In elements.
  Shape strides;
};

struct ConcatAttrs {
  int64_t axis = 0;
};

struct PadAttrs {
  Shape before;
  int64_t element = 0;  // The low bytes are the element that fills the padding.
};

Shape filled_shape(int rank, int64_t value);
Shape with_dim(Shape shape, int64_t axis, int64_t dim);
// The strides of a dense tensor, in elements.
Shape dense_strides(const Shape& shape);
// NumPy's rule. Fails, naming both shapes, if they do not broadcast.
Shape broadcast_shapes(const Shape& a, const Shape& b);

Shape identity_order(int rank);
// The order that undoes `order`.
Shape inverse_order(const Shape& order);
// Entry i is shape[order[i]].
Shape permuted(const Shape& shape, const Shape& order);
// Whether transposing `shape` by `order` moves only axes of size 1.
bool keeps_element_order(const Shape& shape, const Shape& order);

namespace ops {

extern const Op view_op;
extern const Op transpose_op;
extern const Op slice_op;
extern const Op strided_op;
extern const Op concat_op;
extern const Op pad_op;

// The same bytes under another type, whose elements are no wider.
Value view(Value x, const TensorType& type);
Value reshape(Value x, const Shape& shape);
// With another Quant, or none.
Value retag(Value x, const Quant& quant);
// With axes of size 1 in front, up to `rank`.
Value with_rank(Value x, int rank);

// One that moves only axes of size 1 is a view.
Value transpose(Value x, const Shape& order);
Value move_axis(Value x, int64_t from, int64_t to);

Value slice(Value x, const Shape& starts, const Shape& sizes);
// `count` elements along one axis. `step` may be negative.
Value slice_axis(Value x, int64_t axis, int64_t start, int64_t count, int64_t step = 1);

// result[i, j, ...] = x's element number offset + i * strides[0] + j * strides[1] + ... Strides may be zero
// or negative. Fails if an element lies outside x.
Value strided(Value x, const Shape& shape, const Shape& strides, int64_t offset = 0);
Value broadcast_to(Value x, const Shape& shape);

// Any number of parts, of one dtype, Quant and rank.
Value concat(const std::vector<Value>& parts, int64_t axis);
// A negative amount cuts. For codes with a Quant, `value` is a real number.
Value pad(Value x, const Shape& before, const Shape& after, Scalar value = 0);

}  // namespace ops
}  // namespace sprat
