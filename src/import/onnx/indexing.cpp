// Reading and writing at positions that may come from data.
#include "import/lower/indexing.h"
#include "import/lower/detection.h"
#include "import/onnx/operators.h"

namespace sprat::onnx {
namespace {

IndexAttrs along(const NodeView& node) { return {.axis = node.axis(node.codes(0), 0), .wrap_negative = 1}; }

IndexAttrs with_reduction(const NodeView& node, IndexAttrs attrs) {
  constexpr Binary kinds[] = {Binary::add, Binary::add, Binary::multiply, Binary::minimum, Binary::maximum};
  const size_t choice = node.choice("reduction", {"none", "add", "mul", "min", "max"});
  attrs.accumulate = choice > 0 ? 1 : 0;
  attrs.reduction = kinds[choice];
  return attrs;
}

Results gather(const NodeView& node) { return ops::gather(node.codes(0), node[1], along(node)); }
Results gather_elements(const NodeView& node) {
  return ops::gather_elements(node.codes(0), node[1], along(node));
}

Results scatter_elements(const NodeView& node) {
  return ops::scatter_elements(node[0], node[1], node[2], with_reduction(node, along(node)));
}

// Tuples along the last axis as one tensor for each of their places, after one for each batch axis.
std::vector<Value> coordinates_of(Value tuples, int64_t batch_axes) {
  const int last = tuples.rank() - 1;
  require(!is_float(tuples.dtype()) && bit_width(tuples.dtype()) >= 32 && batch_axes >= 0 &&
              batch_axes <= last && tuples.dims().back() <= Shape::max_rank,
          "{} indices of shape {} with {} batch axes are no tuples of positions", tuples.dtype(),
          tuples.dims(), batch_axes);
  if (tuples.dims().back() == 0) fail(Code::unsupported, "empty tuples of indices are not supported");
  std::vector<Value> coordinates;
  for (int64_t axis = 0; axis < batch_axes; ++axis)
    coordinates.emplace_back(
        along_axis(ops::iota(tuples.graph(), DType::int64, tuples.dims()[axis]), axis, last));
  for (int64_t place = 0; place < tuples.dims().back(); ++place)
    coordinates.emplace_back(without_axis(ops::slice_axis(tuples, last, place, 1), last));
  return coordinates;
}

Results gather_nd(const NodeView& node) {
  return read_at(node[0], coordinates_of(node[1], node.integer("batch_dims", 0)));
}

Results scatter_nd(const NodeView& node) {
  const IndexAttrs attrs = with_reduction(node, {});
  return write_at(node[0], coordinates_of(node[1], 0), node[2], attrs.accumulate != 0, attrs.reduction);
}

Results tensor_scatter(const NodeView& node) {
  const Value cache = node[0];
  const Value update = node[1];
  const int64_t axis = node.axis(cache, -2);
  require(update.rank() == cache.rank(), "an update of shape {} does not fit {}", update.dims(),
          cache.dims());
  Value positions = along_axis(ops::iota(node.graph, DType::int64, update.dims()[axis]), axis, cache.rank());
  if (node.has(2)) positions = positions + along_axis(node[2], 0, cache.rank());
  if (node.choice("mode", {"linear", "circular"}) == 1)
    positions = ops::binary(Binary::remainder, positions, size_like(positions, cache.dims()[axis]));
  return ops::scatter_elements(cache, ops::broadcast_to(positions, update.dims()), update, {.axis = axis});
}

Results non_zero(const NodeView& node) { return ops::transpose(nonzero_rows(node[0]), {1, 0}); }

Results compress(const NodeView& node) {
  const Value x = node.has_attribute("axis") ? node[0] : flattened(node[0]);
  return ops::gather(x, flattened(nonzero_rows(flattened(node[1]))), {.axis = node.axis(x, 0)});
}

Results unique(const NodeView& node) {
  const Value x = node.has_attribute("axis") ? node[0] : flattened(node[0]);
  const Distinct found = distinct(
      x, node.axis(x, 0), node.flag("sorted", true) ? DistinctOrder::sorted : DistinctOrder::first_seen);
  return {found.values, found.first, found.inverse, found.counts};
}

Results one_hot(const NodeView& node) {
  const int64_t depth = node.read_integer(1);
  const int64_t axis = wrap_axis(node.integer("axis", -1), node[0].rank() + 1);
  const Value given = with_new_axis(ops::cast(node[0], DType::int64), axis);
  const Value wrapped = ops::where(ops::binary(Binary::less, given, 0), given + depth, given);
  const Value classes = along_axis(ops::iota(node.graph, DType::int64, depth), axis, given.rank());
  const auto value = [&](int64_t which) { return ops::slice_axis(flattened(node[2]), 0, which, 1); };
  return ops::where(ops::binary(Binary::equal, wrapped, classes), value(1), value(0));
}

Results reverse_sequence(const NodeView& node) {
  const Value x = node[0];
  const int64_t time = NodeView::checked_axis(node.integer("time_axis", 0), x.rank());
  const int64_t batch = NodeView::checked_axis(node.integer("batch_axis", 1), x.rank());
  const Value steps = along_axis(ops::iota(node.graph, DType::int64, x.dims()[time]), time, x.rank());
  const Value lengths = along_axis(node[1], batch, x.rank());
  const Value sources = ops::where(ops::binary(Binary::less, steps, lengths), lengths - steps - 1, steps);
  return ops::gather_elements(x, ops::broadcast_to(sources, x.dims()), {.axis = time});
}

Results suppress_boxes(const NodeView& node) {
  Value boxes = node[0];
  require(boxes.rank() == 3 && boxes.dims()[2] == 4, "shape {} is not a batch of boxes", boxes.dims());
  if (node.flag("center_point_box")) {
    const Value centres = ops::slice_axis(boxes, 2, 0, 2);
    const Value halves = ops::slice_axis(boxes, 2, 2, 2) / 2;
    boxes = ops::concat({centres - halves, centres + halves}, 2);
  }
  const auto threshold = [&](size_t index, Value absent) {
    return node.has(index) ? ops::reshape(node[index], {}) : absent;
  };
  return non_max_suppression(boxes, node[1], node.has(2) ? std::max<Dim>(node.read_size(2), 0) : 0,
                             threshold(3, node.graph.scalar(0.0F)), threshold(4, {}));
}

constexpr Operator indexing_table[] = {
    {"Compress", compress, 2, "axis"},
    {"Gather", gather, 2, "axis"},
    {"GatherElements", gather_elements, 2, "axis"},
    {"GatherND", gather_nd, 2, "batch_dims"},
    {"NonMaxSuppression", suppress_boxes, 5, "center_point_box"},
    {"NonZero", non_zero},
    {"OneHot", one_hot, 3, "axis"},
    {"ReverseSequence", reverse_sequence, 2, "batch_axis time_axis"},
    {"Scatter", scatter_elements, 3, "axis"},
    {"ScatterElements", scatter_elements, 3, "axis reduction"},
    {"ScatterND", scatter_nd, 3, "reduction"},
    {"TensorScatter", tensor_scatter, 3, "axis mode"},
    {"Unique", unique, 1, "axis sorted"},
};

}  // namespace

std::span<const Operator> indexing_operators() { return indexing_table; }

}  // namespace sprat::onnx
