// Transposes, slices, broadcasts, pads, concatenation and gathers.
#include "kernels/movement.h"

#include "kernels/indices.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

// The bytes of the result that a task computes.
struct Range {
  ptrdiff_t begin;
  ptrdiff_t end;

  Range(const Work& work, const RowSize& row)
      : begin((work.image * row.rows + work.row_begin) * row.bytes),
        end(begin + (work.row_end - work.row_begin) * row.bytes) {}
};

// A range of a dense tensor is a few boxes: whole steps along one axis, with a part of a step at each end.
template <class T>
class Rearranger {
 public:
  Rearranger(const RearrangeParams& params, const std::byte* source)
      : p_(params), source_(source), last_(static_cast<int>(params.rank) - 1) {}

  // Bytes `begin` to `end` of the part of the result that has this axis outermost, and whose source starts at
  // offset `from`. They go to `to`.
  void copy_range(int axis, ptrdiff_t from, std::byte* to, ptrdiff_t begin, ptrdiff_t end) {
    const auto& dim = p_.axes[axis];
    for (ptrdiff_t at = begin; at < end;) {
      const ptrdiff_t index = at / dim.stride;
      const ptrdiff_t start = index * dim.stride;
      const ptrdiff_t steps = at == start ? (end - at) / dim.stride : 0;
      const ptrdiff_t stop = steps > 0 ? at + steps * dim.stride : least(end, start + dim.stride);
      if (steps > 0) {
        copy_box(axis, index, index + steps, from, to + (at - begin));
      } else if (index >= dim.begin && index < dim.end) {
        copy_range(axis + 1, from + (index - dim.begin) * dim.source_stride, to + (at - begin), at - start,
                   stop - start);
      }
      at = stop;
    }
  }

 private:
  static constexpr ptrdiff_t size = sizeof(T);

  void copy_box(int axis, ptrdiff_t first, ptrdiff_t last, ptrdiff_t from, std::byte* to) {
    const auto& dim = p_.axes[axis];
    const ptrdiff_t begin = most(first, dim.begin);
    counts_[axis] = least(last, dim.end) - begin;
    if (counts_[axis] <= 0) return;
    to += (begin - first) * dim.stride;
    for (int inner = axis + 1; inner <= last_; ++inner) {
      counts_[inner] = p_.axes[inner].end - p_.axes[inner].begin;
      to += p_.axes[inner].begin * p_.axes[inner].stride;
    }
    // The last axis and one more are copied together: the source's own last, or else the next.
    partner_ = last_ > axis ? last_ - 1 : -1;
    for (int other = axis; other < last_ && p_.axes[last_].source_stride != size; ++other) {
      if (p_.axes[other].source_stride == size) partner_ = other;
    }
    copy_planes(axis, source_ + from + (begin - dim.begin) * dim.source_stride, to);
  }

  void copy_planes(int axis, const std::byte* from, std::byte* to) const {
    if (axis == partner_) ++axis;
    if (axis == last_) return copy_plane(from, to);
    for (ptrdiff_t i = 0; i < counts_[axis]; ++i) {
      copy_planes(axis + 1, from + i * p_.axes[axis].source_stride, to + i * p_.axes[axis].stride);
    }
  }

  void copy_plane(const std::byte* from, std::byte* to) const {
    const ptrdiff_t rows = partner_ < 0 ? 1 : counts_[partner_];
    const ptrdiff_t from_row = partner_ < 0 ? 0 : p_.axes[partner_].source_stride;
    const ptrdiff_t to_row = partner_ < 0 ? 0 : p_.axes[partner_].stride;
    const ptrdiff_t columns = counts_[last_];
    const ptrdiff_t step = p_.axes[last_].source_stride;
    if (step == size) {
      copy_runs({from, from_row, to, to_row, rows, columns * size});
    } else if (from_row == size && step != 0) {
      Turner<T>::turn({from, step, to, to_row, rows, columns});
    } else {
      for (ptrdiff_t i = 0; i < rows; ++i, from += from_row, to += to_row) {
        for (ptrdiff_t j = 0; j < columns; ++j) store(to + j * size, load<T>(from + j * step));
      }
    }
  }

  const RearrangeParams& p_;
  const std::byte* source_;
  int last_;
  int partner_ = -1;
  ptrdiff_t counts_[RearrangeParams::max_axes] = {};
};

template <class T>
void rearrange_as(const Work& work, const RearrangeParams& p, Range range) {
  Rearranger<T>(p, work.operands[0]).copy_range(0, p.offset, work.output, range.begin, range.end);
}

}  // namespace

Status rearrange(const Work& work) {
  const auto& p = params_of<RearrangeParams>(work);
  const Range range(work, p.row);
  if (p.pads != 0) {
    const auto filler = splat<Vec<uint64_t>>(p.filler);
    const ptrdiff_t bytes = range.end - range.begin;
    std::byte* output = work.output;
    for (ptrdiff_t at = 0; at < bytes; at += vector_bytes)
      store_first(output + at, bits_as<U8>(filler), bytes - at);
  }
  if (p.element_bytes == 1) rearrange_as<uint8_t>(work, p, range);
  if (p.element_bytes == 4) rearrange_as<uint32_t>(work, p, range);
  return Status::ok;
}

Status concat(const Work& work) {
  const auto& p = params_of<ConcatParams>(work);
  const Range range(work, p.row);
  // A few whole repeats at a time, part by part; or what the range has of one.
  const ptrdiff_t batch = most(4096 / p.period, 1);
  ptrdiff_t repeat = range.begin / p.period;
  for (ptrdiff_t at = range.begin; at < range.end;) {
    const ptrdiff_t start = repeat * p.period;
    const ptrdiff_t count = at == start ? most(least(batch, (range.end - at) / p.period), 1) : 1;
    for (ptrdiff_t part = 0, place = start; place < start + p.period; place += p.run_bytes[part++]) {
      const ptrdiff_t run = p.run_bytes[part];
      const ptrdiff_t first = most(place, at);
      const ptrdiff_t bytes = least(place + run, range.end) - first;
      if (bytes <= 0) continue;
      copy_runs({work.operands[part] + repeat * run + (first - place), run,
                 work.output + (first - range.begin), static_cast<ptrdiff_t>(p.period), count, bytes});
    }
    repeat += count;
    at = repeat * p.period;
  }
  return Status::ok;
}

Status gather(const Work& work) {
  const auto p = params_of<GatherParams>(work);
  const Range range(work, p.row);
  const std::byte* indices = work.operands[0];
  const ptrdiff_t first = range.begin / p.slice_bytes;
  ptrdiff_t block = first / p.indices.count;
  ptrdiff_t i = first % p.indices.count;
  ptrdiff_t skipped = range.begin % p.slice_bytes;
  for (ptrdiff_t at = range.begin; at < range.end; skipped = 0) {
    const int64_t index = position_at(p.indices, indices, i);
    if (index < 0) return Status::index_out_of_range;
    const ptrdiff_t count = least(p.slice_bytes - skipped, range.end - at);
    copy_bytes(work.output + (at - range.begin),
               work.operands[1] + (block * p.indices.extent + index) * p.slice_bytes + skipped, count);
    at += count;
    if (++i == p.indices.count) {
      i = 0;
      ++block;
    }
  }
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
