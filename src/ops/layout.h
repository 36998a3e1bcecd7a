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

// The attributes of a `strided` and of a `pad` node, with what is open left so.
struct Strides {
  Dim offset;
  Dims strides;
};

struct Padding {
  Dims before;
  int64_t element = 0;
};

Shape filled_shape(int rank, int64_t value);
Shape with_dim(Shape shape, int64_t axis, int64_t dim);
Dims with_dim(Dims shape, int64_t axis, Dim dim);
// The strides of a dense tensor, in elements.
Shape dense_strides(const Shape& shape);
Dims dense_strides(const Dims& shape);
// NumPy's rule. Fails, naming both shapes, if they do not broadcast.
Shape broadcast_shapes(const Shape& a, const Shape& b);
Dims broadcast_shapes(const Dims& a, const Dims& b);

Shape identity_order(int rank);
// The order that undoes `order`.
Shape inverse_order(const Shape& order);
// Entry i is shape[order[i]].
Shape permuted(const Shape& shape, const Shape& order);
Dims permuted(const Dims& shape, const Shape& order);
// Whether transposing `shape` by `order` moves only axes of size 1.
bool keeps_element_order(const Dims& shape, const Shape& order);

namespace ops {

extern const Op view_op;
extern const Op transpose_op;
extern const Op slice_op;
extern const Op strided_op;
extern const Op concat_op;
extern const Op pad_op;

// The same bytes under another type, whose elements are no wider.
Value view(Value x, const OpenType& type);
Value reshape(Value x, const Dims& shape);
// With another Quant, or none.
Value retag(Value x, const Quant& quant);
// With axes of size 1 in front, up to `rank`.
Value with_rank(Value x, int rank);

// One that moves only axes of size 1 is a view.
Value transpose(Value x, const Shape& order);
Value move_axis(Value x, int64_t from, int64_t to);

Value slice(Value x, const Dims& starts, const Dims& sizes);
// `count` elements along one axis. `step` may be negative.
Value slice_axis(Value x, int64_t axis, Dim start, Dim count, int64_t step = 1);

// result[i, j, ...] = x's element number offset + i * strides[0] + j * strides[1] + ... Strides may be zero
// or negative. Fails if an element lies outside x.
Value strided(Value x, const Dims& shape, const Dims& strides, Dim offset = 0);
Value broadcast_to(Value x, const Dims& shape);

// Any number of parts, of one dtype, Quant and rank.
Value concat(const std::vector<Value>& parts, int64_t axis);
// A negative amount cuts. For codes with a Quant, `value` is a real number.
Value pad(Value x, const Dims& before, const Dims& after, Scalar value = 0);

// For passes. The last adds a `pad` node, and checks nothing.
Dims starts_of(Value slice);
Strides strides_of(Value strided);
Padding padding_of(Value pad);
Value padded(Value x, const OpenType& type, const Padding& padding);

}  // namespace ops
}  // namespace sprat
