// Copying runs of bytes, and turning matrices.
#pragma once

#include <utility>

#include "kernels/simd/simd.h"

namespace sprat::kernels::SPRAT_SET {

// Runs of one length, a stride apart on each side.
struct Runs {
  const std::byte* from;
  ptrdiff_t from_stride;
  std::byte* to;
  ptrdiff_t to_stride;
  ptrdiff_t count;
  ptrdiff_t bytes;
};

// Most runs are a pixel long, too short to pay for a call or a mask. They go in the widest pieces that fit,
// of which the last may overlap the one before.
template <int Width = vector_bytes>
SPRAT_INLINE void copy_runs(Runs runs) {
  using Piece = Vec<uint8_t, Width>;
  if constexpr (Width > 1) {
    if (runs.bytes < Width) return copy_runs<Width / 2>(runs);
  }
  const ptrdiff_t last = runs.bytes - Width;
  for (; runs.count > 0; --runs.count, runs.from += runs.from_stride, runs.to += runs.to_stride) {
    if constexpr (Width == vector_bytes) {
      for (ptrdiff_t at = 0; at < last; at += Width) store(runs.to + at, load<Piece>(runs.from + at));
    } else if (last != 0) {
      store(runs.to, load<Piece>(runs.from));
    }
    store(runs.to + last, load<Piece>(runs.from + last));
  }
}

// For one byte or more.
SPRAT_INLINE void copy_bytes(std::byte* to, const std::byte* from, ptrdiff_t bytes) {
  copy_runs({from, 0, to, 0, 1, bytes});
}

// Element (i, j) lies at from + i * sizeof(T) + j * from_stride, and goes to to + i * to_stride + j *
// sizeof(T).
struct Turn {
  const std::byte* from;
  ptrdiff_t from_stride;
  std::byte* to;
  ptrdiff_t to_stride;
  ptrdiff_t rows;  // Of the result.
  ptrdiff_t columns;
};

// Works on vectors of 16 bytes, in which every instruction set shuffles freely.
template <class T>
class Turner {
 public:
  static void turn(const Turn& turn) {
    const bool packed = turn.to_stride == turn.columns * size;
    if (turn.rows >= side && turn.columns >= side) return by_tiles(turn);
    if (turn.rows >= side && packed && turn.columns == 2) return by_planes<2>(turn);
    if (turn.rows >= side && packed && turn.columns == 3) return by_planes<3>(turn);
    if (turn.rows >= side && packed && turn.columns == 4) return by_planes<4>(turn);
    const Turn t = turn;
    for (ptrdiff_t i = 0; i < t.rows; ++i) {
      for (ptrdiff_t j = 0; j < t.columns; ++j) {
        store(t.to + i * t.to_stride + j * size, load<T>(t.from + i * size + j * t.from_stride));
      }
    }
  }

 private:
  using V = Vec<T, 16>;
  static constexpr ptrdiff_t size = sizeof(T);
  static constexpr int side = 16 / size;
  using Lanes = std::make_integer_sequence<int, side>;

  // Vector `Part` of the elements of a and b taking turns.
  template <int Part, int... Lane>
  SPRAT_INLINE static V zip(V a, V b, std::integer_sequence<int, Lane...> /*lanes*/) {
    return __builtin_shufflevector(a, b, ((Part * side + Lane) / 2 + Lane % 2 * side)...);
  }

  template <int Part, int... Lane>
  SPRAT_INLINE static V zip(V a, V b, V c, std::integer_sequence<int, Lane...> /*lanes*/) {
    const V two =
        __builtin_shufflevector(a, b, ((Part * side + Lane) / 3 + (Part * side + Lane) % 3 % 2 * side)...);
    return __builtin_shufflevector(
        two, c, ((Part * side + Lane) % 3 == 2 ? side + (Part * side + Lane) / 3 : Lane)...);
  }

  // Makes the elements of `Count` vectors take turns. A power of two needs that many perfect shuffles.
  template <int Count>
  SPRAT_INLINE static void interleave_all(V (&v)[Count]) {
    if constexpr (Count == 3) {
      const V a = v[0];
      const V b = v[1];
      v[0] = zip<0>(a, b, v[2], Lanes());
      v[1] = zip<1>(a, b, v[2], Lanes());
      v[2] = zip<2>(a, b, v[2], Lanes());
    } else {
      SPRAT_UNROLL
      for (int round = 0; round < __builtin_ctz(Count); ++round) {
        V zipped[Count];
        SPRAT_UNROLL
        for (ptrdiff_t i = 0; i < Count / 2; ++i) {
          zipped[2 * i] = zip<0>(v[i], v[i + Count / 2], Lanes());
          zipped[2 * i + 1] = zip<1>(v[i], v[i + Count / 2], Lanes());
        }
        SPRAT_UNROLL
        for (int i = 0; i < Count; ++i) v[i] = zipped[i];
      }
    }
  }

  template <int Count>
  SPRAT_INLINE static void move(const std::byte* from, ptrdiff_t from_stride, std::byte* to,
                                ptrdiff_t to_stride) {
    V v[Count];
    SPRAT_UNROLL
    for (int i = 0; i < Count; ++i) v[i] = load<V>(from + i * from_stride);
    interleave_all(v);
    SPRAT_UNROLL
    for (int i = 0; i < Count; ++i) store(to + i * to_stride, v[i]);
  }

  // In both of these, a last tile overlaps the one before.
  template <int Count>
  static void by_planes(const Turn t) {
    for (ptrdiff_t next = 0; next < t.rows; next += side) {
      const ptrdiff_t i = least(next, t.rows - side);
      move<Count>(t.from + i * size, t.from_stride, t.to + i * t.to_stride, sizeof(V));
    }
  }

  static void by_tiles(const Turn t) {
    // A band of columns at a time, so that its cache lines stay until they are used up.
    constexpr ptrdiff_t band = 64;
    for (ptrdiff_t first = 0; first < t.columns; first += band) {
      for (ptrdiff_t row = 0; row < t.rows; row += side) {
        const ptrdiff_t i = least(row, t.rows - side);
        for (ptrdiff_t column = first; column < least(first + band, t.columns); column += side) {
          const ptrdiff_t j = least(column, t.columns - side);
          move<side>(t.from + i * size + j * t.from_stride, t.from_stride, t.to + i * t.to_stride + j * size,
                     t.to_stride);
        }
      }
    }
  }
};

}  // namespace sprat::kernels::SPRAT_SET
