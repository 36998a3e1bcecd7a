#include "import/lower/movement.h"

#include "import/lower/compose.h"

namespace sprat::lower {

Value tiled(Value x, const Dims& times) {
  x = ops::with_rank(x, times.rank());
  require(x.rank() == times.rank(), "shape {} cannot be repeated {} times", x.dims(), times);
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    const Dims shape = x.dims();
    const Dim outer = shape.product(0, axis);
    const Dim inner = shape.product(axis, x.rank());
    const Value copies = ops::broadcast_to(ops::reshape(x, {outer, 1, inner}), {outer, times[axis], inner});
    x = ops::reshape(copies, with_dim(shape, axis, shape[axis] * times[axis]));
  }
  return x;
}

std::vector<Value> pieces(Value x, int64_t axis, const std::vector<Dim>& sizes) {
  std::vector<Value> parts;
  Dim start = 0;
  for (const Dim size : sizes) {
    parts.push_back(ops::slice_axis(x, axis, start, size));
    start += size;
  }
  require(start == x.dims()[axis], "pieces of {} in all do not make up axis {} of shape {}", start, axis,
          x.dims());
  return parts;
}

Value shuffle_pixels(Value x, int64_t r, bool to_depth) {
  const int first = x.rank() - 3;
  const Dim batch = part_of(x.dims(), 0, first).elements();
  const Dim c = x.dims()[first];
  const Dim h = x.dims()[first + 1];
  const Dim w = x.dims()[first + 2];
  require(r > 0 && r <= max_elements && (to_depth ? h % r == 0 && w % r == 0 : c % (r * r) == 0),
          "shape {} does not divide by a factor of {}", x.dims(), r);
  const Value moved =
      to_depth ? ops::transpose(ops::reshape(x, {batch, c, h / r, r, w / r, r}), {0, 1, 3, 5, 2, 4})
               : ops::transpose(ops::reshape(x, {batch, c / (r * r), r, r, h, w}), {0, 1, 4, 2, 5, 3});
  const Dims image = to_depth ? Dims{c * r * r, h / r, w / r} : Dims{c / (r * r), h * r, w * r};
  return ops::reshape(moved, spliced(x.dims(), first, x.rank(), image));
}

}  // namespace sprat::lower
