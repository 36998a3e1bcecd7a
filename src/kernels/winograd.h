// Winograd's F(tile, 3) for 3x3 convolutions: a patch of (tile + 2)^2 pixels is transformed, each position is
// multiplied by its own weight matrix, and the products are transformed back into tile^2 outputs. That
// takes 2.25 (tile 2) or 4 (tile 4) times fewer multiplications. The interpolation points are 0, 1, -1, 2, -2
// and infinity.
#pragma once

#include "kernels/winograd_filters.h"

namespace sprat::kernels::SPRAT_SET {

// factor * a + b.
template <int Factor, class V>
SPRAT_INLINE V scale_add(V a, V b) {
  if constexpr (__is_same(V, F32)) {
    return multiply_add(a, splat<F32>(float{Factor}), b);
  } else if constexpr (Factor < 0) {
    return b - a * -Factor;
  } else {
    return b + a * Factor;
  }
}

template <class V>
SPRAT_INLINE void transform_input(V (&d)[4]) {
  const V middle_sum = d[1] + d[2];
  d[0] -= d[2];
  d[3] -= d[1];
  d[2] -= d[1];
  d[1] = middle_sum;
}

template <class V>
SPRAT_INLINE void transform_input(V (&d)[6]) {
  const V even_1 = scale_add<-4>(d[2], d[4]);
  const V odd_1 = scale_add<-4>(d[1], d[3]);
  const V even_2 = d[4] - d[2];
  const V odd_2 = d[3] - d[1];
  d[0] = scale_add<4>(d[0] - d[2], even_2);
  d[5] = scale_add<-4>(odd_2, d[5] - d[3]);
  d[1] = even_1 + odd_1;
  d[2] = even_1 - odd_1;
  d[3] = scale_add<2>(odd_2, even_2);
  d[4] = scale_add<-2>(odd_2, even_2);
}

// These leave the outputs in the first `tile` elements. The last position counts `LastFactor` times.
template <int LastFactor, class V>
SPRAT_INLINE void transform_output(V (&m)[4]) {
  m[0] += m[1] + m[2];
  m[1] = m[1] - m[2] + m[3];
}

template <int LastFactor, class V>
SPRAT_INLINE void transform_output(V (&m)[6]) {
  const V even_1 = m[1] + m[2];
  const V odd_1 = m[1] - m[2];
  const V even_2 = m[3] + m[4];
  const V odd_2 = m[3] - m[4];
  m[0] += even_1 + even_2;
  m[1] = scale_add<2>(odd_2, odd_1);
  m[2] = scale_add<4>(even_2, even_1);
  m[3] = scale_add<8>(odd_2, LastFactor == 1 ? odd_1 + m[5] : scale_add<LastFactor>(m[5], odd_1));
}

// `Math` supplies the types (Stored pixels, Transformed and Sum vectors), `load`, `multiply`, and `Output`,
// which finishes and stores one column of a tile.
//
// Scratch: [row offsets][a pixel of padding][position][tile][inputs][position][tile][one panel's outputs].
// Each position is a cache line longer than it needs, so that positions do not share cache sets.
template <class Math, int Tile>
class Winograd {
 public:
  explicit Winograd(const Work& work)
      : work_(work),
        p_(params_of<WinogradParams>(work)),
        tiles_a_row_(ceil_div(p_.columns.output, Tile)),
        tiles_(ceil_div(work.row_end - work.row_begin, Tile) * tiles_a_row_),
        input_tile_bytes_(round_up(p_.inputs * sizeof(Transformed{}[0]), vector_bytes)),
        padding_(work.scratch + round_up(4 * (tiles_ + lanes), 64)),
        inputs_(padding_ + round_up(input_tile_bytes_, 64)),
        input_position_bytes_(tiles_ * input_tile_bytes_ + 64),
        sums_(inputs_ + positions * input_position_bytes_),
        sum_position_bytes_(tiles_ * sum_tile_bytes + 64) {}

  void run() const {
    for (ptrdiff_t at = 0; at < input_tile_bytes_; at += vector_bytes) {
      store(padding_ + at, splat<Vec<Stored>>(static_cast<Stored>(p_.pad_code)));
    }
    for (ptrdiff_t tile = 0; tile < tiles_; ++tile) transform_patch(tile);

    auto* row_offsets = reinterpret_cast<int32_t*>(work_.scratch);
    fill_offsets(row_offsets, tiles_, 0, input_tile_bytes_);
    const ptrdiff_t steps = ceil_div(p_.inputs * sizeof(Transformed{}[0]), 4);
    const ptrdiff_t header_bytes = Math::header_words * 4 * round_up(p_.outputs, lanes);
    Product product = product_of_rows(row_offsets, steps, sum_tile_bytes, Finish::raw);
    product.rows = tiles_;
    product.panel = work_.operands[0] + header_bytes + work_.channel_begin * positions * steps * 4;
    for (ptrdiff_t channel = work_.channel_begin; channel < work_.channel_end; channel += panel_columns) {
      const ptrdiff_t columns = least(panel_columns, work_.channel_end - channel);
      product.columns = round_up(columns, lanes);
      multiply_panel(product, work_.operands[0] + header_bytes, channel);
      for (ptrdiff_t tile = 0; tile < tiles_; ++tile) finish_tile(tile, channel, columns);
    }
  }

 private:
  using Stored = typename Math::Stored;
  using Transformed = typename Math::Transformed;
  using Sum = typename Math::Sum;
  static constexpr ptrdiff_t side = Tile + 2;
  static constexpr ptrdiff_t positions = side * side;
  static constexpr ptrdiff_t panel_columns = ptrdiff_t{geometry.panel_vectors()} * lanes;
  static constexpr ptrdiff_t sum_tile_bytes = panel_columns * 4;

  void multiply_panel(Product& product, [[maybe_unused]] const std::byte* weights,
                      [[maybe_unused]] ptrdiff_t channel) const {
    if constexpr (Tile == 4 && __is_same(Sum, F32) &&
                  vector_bytes >= WinogradParams::narrowest_for_plain_filters) {
      if (p_.plain_filters != 0) {
        for (ptrdiff_t at = 0; at < product.columns; at += ptrdiff_t{2} * lanes) {
          FilterProducts::multiply({inputs_, input_tile_bytes_, input_position_bytes_, sums_ + 4 * at,
                                    sum_tile_bytes, sum_position_bytes_, tiles_, p_.inputs},
                                   weights + (channel + at) * p_.inputs * 9 * 4);
        }
        return;
      }
    }
    for (ptrdiff_t position = 0; position < positions; ++position) {
      product.input = inputs_ + position * input_position_bytes_;
      product.output = sums_ + position * sum_position_bytes_;
      product.panel = Math::multiply(product);
    }
  }

  void transform_patch(ptrdiff_t tile) const {
    const ptrdiff_t top = work_.row_begin + tile / tiles_a_row_ * Tile - p_.rows.pad;
    const ptrdiff_t left = tile % tiles_a_row_ * Tile - p_.columns.pad;
    // Rows that only the next strip needs may not exist yet.
    const ptrdiff_t bottom = least(p_.rows.input, work_.row_end + 2 - p_.rows.pad);
    const ptrdiff_t inputs = p_.inputs;
    const Stored* pixels[side][side];
    for (ptrdiff_t y = top; y < top + side; ++y) {
      SPRAT_UNROLL
      for (ptrdiff_t i = 0; i < side; ++i) {
        const ptrdiff_t x = left + i;
        const bool inside = y >= 0 && y < bottom && x >= 0 && x < p_.columns.input;
        pixels[i][y - top] = inside ? reinterpret_cast<const Stored*>(work_.input) +
                                          ((y - work_.input_first_row) * p_.columns.input + x) * inputs
                                    : reinterpret_cast<const Stored*>(padding_);
      }
    }
    constexpr ptrdiff_t step = sizeof(Transformed) / sizeof(Transformed{}[0]);
    const ptrdiff_t position_bytes = input_position_bytes_;
    std::byte* first = inputs_ + tile * input_tile_bytes_;
    const auto transform = [&](ptrdiff_t channel, ptrdiff_t count) __attribute__((always_inline)) {
      Transformed rows[side][side];
      SPRAT_UNROLL
      for (int x = 0; x < side; ++x) {
        Transformed column[side];
        SPRAT_UNROLL
        for (int y = 0; y < side; ++y) column[y] = Math::load(pixels[x][y] + channel, count);
        transform_input(column);
        SPRAT_UNROLL
        for (int y = 0; y < side; ++y) rows[y][x] = column[y];
      }
      std::byte* to = first + channel * sizeof(Transformed{}[0]);
      SPRAT_UNROLL
      for (int y = 0; y < side; ++y) {
        transform_input(rows[y]);
        SPRAT_UNROLL
        for (int x = 0; x < side; ++x, to += position_bytes) store(to, rows[y][x]);
      }
    };
    ptrdiff_t channel = 0;
    for (; channel + step <= inputs; channel += step) transform(channel, step);
    if (channel < inputs) transform(channel, inputs - channel);
  }

  void finish_tile(ptrdiff_t tile, ptrdiff_t channel, ptrdiff_t columns) const {
    const ptrdiff_t top = tile / tiles_a_row_ * Tile;
    const ptrdiff_t left = tile % tiles_a_row_ * Tile;
    const ptrdiff_t height = least(Tile, work_.row_end - work_.row_begin - top);
    const ptrdiff_t width = least(Tile, p_.columns.output - left);
    const ptrdiff_t pixel_bytes = p_.outputs * sizeof(Stored);
    const ptrdiff_t row_bytes = p_.columns.output * pixel_bytes;
    const ptrdiff_t position_bytes = sum_position_bytes_;
    std::byte* corner = work_.output + top * row_bytes + left * pixel_bytes + channel * sizeof(Stored);
    const std::byte* first = sums_ + tile * sum_tile_bytes;
    for (ptrdiff_t at = 0; at < columns; at += lanes) {
      const std::byte* from = first + at * 4;
      Sum halfway[Tile][side];
      SPRAT_UNROLL
      for (int y = 0; y < side; ++y) {
        Sum row[side];
        SPRAT_UNROLL
        for (int x = 0; x < side; ++x, from += position_bytes) row[x] = load<Sum>(from);
        transform_output<Math::last_factor>(row);
        SPRAT_UNROLL
        for (int x = 0; x < Tile; ++x) halfway[x][y] = row[x];
      }
      const typename Math::Output output(p_, work_.operands[0] + (channel + at) * 4, columns - at);
      SPRAT_UNROLL
      for (ptrdiff_t x = 0; x < Tile; ++x) {
        transform_output<Math::last_factor>(halfway[x]);
        if (x < width)
          output.store(corner + x * pixel_bytes + at * sizeof(Stored), row_bytes, halfway[x], height);
      }
    }
  }

  const Work& work_;
  const WinogradParams& p_;
  ptrdiff_t tiles_a_row_;
  ptrdiff_t tiles_;
  ptrdiff_t input_tile_bytes_;
  std::byte* padding_;
  std::byte* inputs_;
  ptrdiff_t input_position_bytes_;
  std::byte* sums_;
  ptrdiff_t sum_position_bytes_;
};

template <class Math>
Status run_winograd(const Work& work) {
  if (params_of<WinogradParams>(work).tile == 4) {
    Winograd<Math, 4>(work).run();
  } else {
    Winograd<Math, 2>(work).run();
  }
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
