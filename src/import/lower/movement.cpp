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

Value fold_columns(Value columns, const Dims& image, const std::vector<Window>& windows) {
  require(columns.rank() == 3 && image.rank() > 0 && image.rank() == std::ssize(windows),
          "columns {} and {} windows do not fit an image of shape {}", columns.dims(), windows.size(), image);
  Graph& graph = columns.graph();
  Dims padded = image;
  Dims starts = {0};
  Value pixels = graph.constant<int64_t>({1, 1}, {0});  // Of the padded image, as [taps, places].
  for (int axis = 0; axis < image.rank(); ++axis) {
    const Window& window = windows[static_cast<size_t>(axis)];
    const Dim places = window_positions(window, image[axis]);
    padded[axis] += window.pad_before + window.pad_after;
    starts.push_back(window.pad_before);
    const Dims outer = pixels.dims();
    pixels = ops::reshape(pixels * size_like(pixels, padded[axis]), {outer[0], 1, outer[1], 1}) +
             along_axis(ops::iota(graph, DType::int64, window.size, 0, window.dilation), 1, 4) +
             along_axis(ops::iota(graph, DType::int64, places, 0, window.stride), 3, 4);
    pixels = ops::reshape(pixels, {outer[0] * window.size, outer[1] * places});
  }
  const Dims& shape = columns.dims();
  require(shape[1] % pixels.dims()[0] == 0 && shape[2] == pixels.dims()[1],
          "columns {} do not fit a window of {} taps that takes {} places in an image of shape {}", shape,
          pixels.dims()[0], pixels.dims()[1], image);
  // With channels last, each index moves a run of elements.
  const Dim channels = shape[1] / pixels.dims()[0];
  const Value terms =
      ops::move_axis(ops::reshape(widen(columns), {shape[0], channels, pixels.elements()}), 1, 2);
  const Value sums =
      ops::scatter(ops::full(graph, {terms.dtype(), {shape[0], padded.elements(), channels}}, 0),
                   flattened(pixels), terms, {.axis = 1, .accumulate = 1});
  const Value inside = ops::slice(ops::reshape(sums, spliced(sums.dims(), 1, 2, padded)), joined(starts, {0}),
                                  spliced(sums.dims(), 1, 2, image));
  return ops::cast(ops::move_axis(inside, inside.rank() - 1, 1), columns.dtype());
}

}  // namespace sprat::lower
