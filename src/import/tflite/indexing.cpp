// Operators that read or write at places that come from data.
#include "import/lower/indexing.h"

#include "import/lower/movement.h"
#include "import/tflite/operators.h"
#include "ops/suppress.h"

namespace sprat::tflite {
namespace {

Results gather(const NodeView& node) {
  const Value x = node[0];
  const Value indices = node[1].dtype() == DType::int16 ? ops::cast(node[1], DType::int32) : node[1];
  const int64_t axis = checked_axis(node.options.integer(0), x.rank());
  const int64_t given = node.options.integer(1);
  const int64_t shared = given < 0 ? given + indices.rank() : given;
  if (shared == 0) return ops::gather(x, indices, {.axis = axis});
  require(shared > 0 && shared <= axis && shared <= indices.rank() &&
              part_of(x.dims(), 0, shared) == part_of(indices.dims(), 0, shared),
          "shapes {} and {} do not share {} axes", x.dims(), indices.dims(), given);
  const Dims& shape = x.dims();
  const Dims picked = part_of(indices.dims(), shared, indices.rank());
  const Dims merged = {shape.product(0, shared), shape.product(shared, axis), shape[axis],
                       shape.product(axis + 1, x.rank())};
  const Value each = ops::broadcast_to(ops::reshape(indices, {merged[0], 1, picked.elements(), 1}),
                                       with_dim(merged, 2, picked.elements()));
  return ops::reshape(ops::gather_elements(ops::reshape(x, merged), each, {.axis = 2}),
                      spliced(shape, axis, axis + 1, picked));
}

// The last axis of `indices`, as one tensor for each axis that it indexes.
std::vector<Value> coordinates_in(Value indices) {
  const int last = indices.rank() - 1;
  require(last >= 0 && indices.dims()[last] <= Shape::max_rank, "shape {} holds no coordinates",
          indices.dims());
  const auto count = static_cast<size_t>(indices.dims()[last].pinned());
  std::vector<Value> coordinates = pieces(ops::cast(indices, DType::int64), last, std::vector<Dim>(count, 1));
  for (Value& each : coordinates) each = without_axis(each, last);
  return coordinates;
}

Results gather_nd(const NodeView& node) { return read_at(node[0], coordinates_in(node[1])); }

Results scatter_nd(const NodeView& node) {
  const Value zeros = ops::full(node.graph, {node[1].dtype(), node.dims(2)}, 0);
  return write_at(zeros, coordinates_in(node[0]), node[1], true);
}

Results sparse_to_dense(const NodeView& node) {
  const Value indices = node[0].rank() == 2 ? node[0] : with_new_axis(flattened(node[0]), 1);
  const Value background = ops::broadcast_to(ops::reshape(ops::retag(node[3], {}), {}), node.dims(1));
  return write_at(background, coordinates_in(indices), node[2], false);
}

// A quantized table stays so, and only the rows that are looked up become floats.
Results look_up_embeddings(const NodeView& node) {
  const auto rows_of = [&](Value table) { return ops::gather(table, flattened(node[0]), {}); };
  if (!node.is_coded(1) || !is_float(node.result().dtype())) return rows_of(node[1]);
  Coded table = node.coded(1);
  require(table.codes.rank() >= 2, "shape {} is no table", table.codes.dims());
  const Dims shape = table.codes.dims();
  const Dim width = shape.product(1, shape.rank());
  if (table.codes.dtype() != DType::uint4) {
    table.codes = rows_of(table.codes);
  } else if (table.codes.is(ops::view_op) && width % 2 == 0) {
    const Value bytes = rows_of(ops::reshape(table.codes.input(0), {shape[0], width / 2}));
    table.codes = ops::view(bytes, {DType::uint4, with_dim(shape, 0, bytes.dims()[0])});
  } else {
    table.codes = rows_of(ops::cast(table.codes, DType::uint8));
  }
  if (table.scales.dims()[0] != 1) {
    table.scales = rows_of(table.scales);
    if (table.zero_points) table.zero_points = rows_of(table.zero_points);
  }
  return ops::cast(table.reals(), node.result().dtype());
}

// The starts are moved back so that the update fits. They stay data, so a cache's position needs no new plan.
Results update_slice(const NodeView& node) {
  const Value x = ops::retag(node[0], {});
  const Value update = ops::retag(require_rank(node[1], x.rank()), {});
  const Value starts = ops::cast(flattened(node[2]), DType::int64);
  require(starts.elements() == x.rank(), "shape {} needs {} starts", x.dims(), x.rank());
  Shape partial;
  for (int axis = 0; axis < x.rank(); ++axis) {
    require(update.dims()[axis] <= x.dims()[axis], "an update {} does not fit shape {}", update.dims(),
            x.dims());
    if (update.dims()[axis] != x.dims()[axis]) partial.push_back(axis);
  }
  if (partial.rank() == 0) return update;
  const auto places = [&](int64_t axis) {
    const Value start = ops::binary(Binary::maximum, ops::slice_axis(starts, 0, axis, 1), 0);
    const Value first =
        ops::binary(Binary::minimum, start, size_like(start, x.dims()[axis] - update.dims()[axis]));
    return ops::iota(node.graph, DType::int64, update.dims()[axis]) + first;
  };
  if (partial.rank() == 1) return ops::scatter(x, places(partial[0]), update, {.axis = partial[0]});
  std::vector<Value> indices(static_cast<size_t>(partial[0]));
  const auto span = static_cast<int>(partial.back() - partial[0] + 1);
  for (int i = 0; i < span; ++i) indices.push_back(along_axis(places(partial[0] + i), i, span));
  return write_at(x, indices, update, false);
}

Results one_hot(const NodeView& node) {
  const int rank = node[0].rank() + 1;
  const int64_t axis = checked_axis(node.options.integer(0), rank);
  const Value classes = along_axis(ops::iota(node.graph, node[0].dtype(), node.size(1)), axis, rank);
  return ops::where(ops::binary(Binary::equal, with_new_axis(node[0], axis), classes),
                    ops::reshape(node[2], {}), ops::reshape(node[3], {}));
}

Results where(const NodeView& node) { return nonzero_rows(node[0]); }

Results reverse_sequences(const NodeView& node) {
  const Value x = node[0];
  const int64_t axis = checked_axis(node.options.integer(0), x.rank());
  const Value lengths =
      along_axis(ops::cast(node[1], DType::int64), checked_axis(node.options.integer(1), x.rank()), x.rank());
  const Value places = along_axis(ops::iota(node.graph, DType::int64, x.dims()[axis]), axis, x.rank());
  const Value sources = ops::where(ops::binary(Binary::less, places, lengths), lengths - places - 1, places);
  return ops::gather_elements(x, ops::broadcast_to(sources, x.dims()), {.axis = axis});
}

// Negative ids are dropped, by way of a spare first segment.
Value segment_sums(const NodeView& node, Dim segments) {
  const Value x = node[0];
  const Value ids = node[1];
  require(ids.rank() <= x.rank(), "ids {} do not fit shape {}", ids.dims(), x.dims());
  const Dims shape = spliced(x.dims(), 0, ids.rank(), {segments + 1});
  const Value sums = ops::scatter(ops::full(node.graph, {x.dtype(), shape}, 0),
                                  ops::binary(Binary::maximum, ids + 1, 0), x, {.accumulate = 1});
  return ops::slice_axis(sums, 0, 1, segments);
}

Results unsorted_segment_sum(const NodeView& node) { return segment_sums(node, node.size(2)); }

Results segment_sum(const NodeView& node) {
  return segment_sums(node, ops::read_sizes(ops::reduce(Reduce::max, flattened(node[1]), 0, 1))[0] + 1);
}

// The results are padded with zeros, and the last is their count. The second version also gives the scores.
template <bool GivesScores>
Results suppress_boxes(const NodeView& node) {
  if (GivesScores &&
      !(node[5].is_constant() && node[5].dtype() == DType::float32 && node[5].elements() == 1 &&
        evaluate(node[5]).aligned(sizeof(float)).as<float>()[0] == 0)) {
    fail(Code::unsupported, "soft suppression is not supported");
  }
  const Value scores = require_rank(node[1], 1);
  const Dim most = node.size(2);
  require(most >= 0, "it cannot keep {} boxes", most);
  // A box that overlaps by exactly the threshold goes too, so the primitive gets the float below it.
  const Value overlap = ops::reshape(node[3], {}) * (1 - 0x1p-24) - 0x1p-126;
  const Value kept = ops::suppress(ops::with_rank(require_rank(node[0], 2), 3), ops::with_rank(scores, 3),
                                   most, most, overlap, ops::reshape(node[4], {}));
  const Value places = ops::cast(without_axis(ops::slice_axis(kept, 1, 2, 1), 1), DType::int32);
  const Value is_kept = ops::binary(Binary::greater_equal, places, 0);
  std::vector<Value> results = {ops::binary(Binary::maximum, places, 0)};
  if (GivesScores) results.push_back(ops::gather(ops::pad(scores, {1}, {0}), places + 1, {}));
  results.push_back(ops::reduce_axes(Reduce::sum, ops::cast(is_kept, DType::int32), {0}, false));
  return results;
}

constexpr Operator indexing_table[] = {
    {"DYNAMIC_UPDATE_SLICE", update_slice},
    {"EMBEDDING_LOOKUP", look_up_embeddings},
    {"GATHER", gather, Kind::moves},
    {"GATHER_ND", gather_nd, Kind::moves},
    {"NON_MAX_SUPPRESSION_V4", suppress_boxes<false>},
    {"NON_MAX_SUPPRESSION_V5", suppress_boxes<true>},
    {"ONE_HOT", one_hot},
    {"REVERSE_SEQUENCE", reverse_sequences},
    {"SCATTER_ND", scatter_nd},
    {"SEGMENT_SUM", segment_sum},
    {"SPARSE_TO_DENSE", sparse_to_dense},
    {"UNSORTED_SEGMENT_SUM", unsorted_segment_sum},
    {"WHERE", where},
};

}  // namespace

std::span<const Operator> indexing_operators() { return indexing_table; }

}  // namespace sprat::tflite
