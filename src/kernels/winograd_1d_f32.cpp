// Winograd's algorithm along one axis, also known as Toom-Cook. The inputs of a tile are evaluated at a few
// points, each point is multiplied by its own weight matrix, and the products are interpolated. Filters of 5
// to 11 taps take about a third of the multiplications, whatever their dilation.
#include "kernels/product.h"
#include "kernels/simd/across.h"
#include "kernels/simd/math.h"
#include "kernels/winograd_1d_params.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

constexpr ptrdiff_t panel_columns = ptrdiff_t{geometry.panel_vectors()} * lanes;

template <int Points>
struct Factors {
  static constexpr int pairs = Points / 2 - 1;
  // From the lowest power of z: the product of z - a^2 over each pair's a, but for pair i.
  float without[pairs + 1][pairs + 1] = {};
  float powers[Points][pairs] = {};

  constexpr Factors() {
    for (int i = 0; i <= pairs; ++i) {
      without[i][0] = 1;
      for (int other = 0; other < pairs; ++other) {
        const float a = winograd_points<Points>[other];
        for (int k = pairs; k >= 0 && other != i; --k)
          without[i][k] = (k > 0 ? without[i][k - 1] : 0) - a * a * without[i][k];
      }
    }
    for (int k = 0; k < Points; ++k) {
      for (int i = 0; i < pairs; ++i)
        powers[k][i] = k == 0 ? 1 : powers[k - 1][i] * winograd_points<Points>[i];
    }
  }
};

// The pixels that a strip reads, counted from its first output's first tap.
class Strip {
 public:
  explicit Strip(const Work& work)
      : work(work),
        p(params_of<Winograd1dParams>(work)),
        outputs(ptrdiff_t{work.row_end - work.row_begin} * p.columns),
        first_((ptrdiff_t{work.row_begin} - p.rows.pad) * p.columns),
        begin(most(-first_, 0)),
        end(least(ptrdiff_t{p.rows.input} * p.columns - first_,
                  outputs + ptrdiff_t{p.rows.size - 1} * p.spacing)) {}

  bool has(ptrdiff_t pixel) const { return pixel >= begin && pixel < end; }
  const float* operator[](ptrdiff_t pixel) const {
    return reinterpret_cast<const float*>(work.input) +
           (first_ + pixel - ptrdiff_t{work.input_first_row} * p.columns) * p.inputs;
  }

  const Work& work;
  const Winograd1dParams p;
  const ptrdiff_t outputs;

 private:
  const ptrdiff_t first_;

 public:
  // The rest is padding, or belongs to the next strip and may not exist yet.
  const ptrdiff_t begin;
  const ptrdiff_t end;
};

// Tile b * spacing + i starts at pixel b * tile * spacing + i.
template <class Visit>
SPRAT_INLINE void for_tiles(const Winograd1dParams& p, ptrdiff_t count, Visit visit) {
  for (ptrdiff_t tile = 0, pixel = 0, phase = 0; tile < count; ++tile, ++pixel) {
    visit(tile, pixel);
    if (++phase < p.spacing) continue;
    phase = 0;
    pixel += ptrdiff_t{p.tile - 1} * p.spacing;
  }
}

// A tensor in scratch, as [points][tiles][channels]. Each point is a cache line longer than it needs, so that
// points do not share cache sets.
struct Planes {
  std::byte* data;
  ptrdiff_t tile_bytes;
  ptrdiff_t point_bytes;

  Planes(std::byte* start, ptrdiff_t tiles, ptrdiff_t channels)
      : data(start),
        tile_bytes(4 * round_up(channels, lanes)),
        point_bytes(round_up(tiles * tile_bytes, 128) + 64) {}
};

// A point's row of the transform has the coefficients of the polynomial that is zero at all other finite
// points. A pair shares the even and the odd half.
template <int Points>
void transform_inputs(const Strip& strip, ptrdiff_t tiles, const float* zeros, Planes to) {
  static constexpr Factors<Points> factors;
  constexpr int pairs = factors.pairs;
  const ptrdiff_t inputs = strip.p.inputs;
  for_tiles(strip.p, tiles, [&](ptrdiff_t tile, ptrdiff_t first) __attribute__((always_inline)) {
    const float* pixels[Points];
    SPRAT_UNROLL
    for (ptrdiff_t i = 0; i < Points; ++i) {
      const ptrdiff_t pixel = first + i * strip.p.spacing;
      pixels[i] = strip.has(pixel) ? strip[pixel] : zeros;
    }
    // The last vector overlaps the one before.
    for (ptrdiff_t next = 0; next < inputs; next += lanes) {
      const ptrdiff_t channel = least(next, inputs - lanes);
      F32 d[Points];
      SPRAT_UNROLL
      for (int i = 0; i < Points; ++i) d[i] = load<F32>(pixels[i] + channel);
      const auto half = [&](int pair, int from) __attribute__((always_inline)) {
        const int degree = pair == pairs ? pairs : pairs - 1;
        F32 sum = d[from + 2 * degree];
        SPRAT_UNROLL
        for (int k = 0; k < pairs; ++k) {
          if (k < degree) sum = multiply_add(d[from + 2 * k], splat<F32>(factors.without[pair][k]), sum);
        }
        return sum;
      };
      std::byte* at = to.data + tile * to.tile_bytes + 4 * channel;
      store(at, half(pairs, 0));
      SPRAT_UNROLL
      for (int i = 0; i < pairs; ++i) {
        const F32 even = half(i, 2);
        const F32 odd = half(i, 1);
        store(at += to.point_bytes, multiply_add(odd, splat<F32>(factors.powers[1][i]), even));
        store(at += to.point_bytes, multiply_add(odd, splat<F32>(-factors.powers[1][i]), even));
      }
      store(at + to.point_bytes, half(pairs, 1));
    }
  });
}

// Output j is the sum of each product times its point to the power j. Infinity counts only in the last.
template <int Points>
void transform_outputs(const Strip& strip, ptrdiff_t tiles, Planes from, ptrdiff_t channel,
                       ptrdiff_t columns) {
  static constexpr Factors<Points> factors;
  constexpr int pairs = factors.pairs;
  const Winograd1dParams p = strip.p;
  const Clamp clamp(p.range);
  const ptrdiff_t outputs = strip.outputs;
  const ptrdiff_t stride = ptrdiff_t{p.spacing} * p.outputs;
  const auto* biases = reinterpret_cast<const float*>(strip.work.operands[0]) + channel;
  float* const results = reinterpret_cast<float*>(strip.work.output) + channel;
  for_tiles(p, tiles, [&](ptrdiff_t tile, ptrdiff_t first) __attribute__((always_inline)) {
    const bool whole = first + ptrdiff_t{p.tile - 1} * p.spacing < outputs;
    const ptrdiff_t count = whole ? p.tile : ceil_div(outputs - first, p.spacing);
    for (ptrdiff_t at = 0; at < columns; at += lanes) {
      const std::byte* products = from.data + tile * from.tile_bytes + 4 * at;
      const F32 at_zero = load<F32>(products);
      F32 halves[2][pairs];
      SPRAT_UNROLL
      for (int i = 0; i < pairs; ++i) {
        const F32 plus = load<F32>(products += from.point_bytes);
        const F32 minus = load<F32>(products += from.point_bytes);
        halves[0][i] = plus + minus;
        halves[1][i] = plus - minus;
      }
      F32 values[Points - 1];
      SPRAT_UNROLL
      for (int j = 0; j < Points - 1; ++j) {
        if (j == count) break;
        F32 sum = j == 0 ? at_zero : j == p.tile - 1 ? load<F32>(products + from.point_bytes) : F32{};
        SPRAT_UNROLL
        for (int i = 0; i < pairs; ++i)
          sum = multiply_add(halves[j % 2][i], splat<F32>(factors.powers[j][i]), sum);
        values[j] = clamp(sum + load<F32>(biases + at));
        if (at + lanes <= columns) store(results + first * p.outputs + j * stride + at, values[j]);
      }
      for (ptrdiff_t j = 0; at + lanes > columns && j < count; ++j)
        __builtin_memcpy(results + first * p.outputs + j * stride + at, &values[j], 4 * (columns - at));
    }
  });
}

// Asks for some bytes, which need not be valid, in so many parts.
class Prefetcher {
 public:
  Prefetcher(const void* start, ptrdiff_t bytes, ptrdiff_t parts)
      : start_(static_cast<const std::byte*>(start)),
        bytes_(bytes),
        part_(least(ceil_div(bytes, parts), 4096)) {}

  void advance() {
    for (const ptrdiff_t end = least(done_ + part_, bytes_); done_ < end; done_ += 64)
      __builtin_prefetch(start_ + done_, 0, 2);
  }

 private:
  const std::byte* start_;
  ptrdiff_t bytes_;
  ptrdiff_t part_;
  ptrdiff_t done_ = 0;
};

// Scratch: [row offsets][run offsets][a pixel of zeros][transformed inputs][one panel's products].
template <int Points>
void convolve(const Strip& strip) {
  const Work& work = strip.work;
  const Winograd1dParams& p = strip.p;
  const ptrdiff_t block = ptrdiff_t{p.tile} * p.spacing;
  const ptrdiff_t tiles = strip.outputs / block * p.spacing + least(strip.outputs % block, p.spacing);
  const ptrdiff_t input_tiles = tiles + ptrdiff_t{p.segments - 1} * p.spacing;
  auto* row_offsets = reinterpret_cast<int32_t*>(work.scratch);
  int32_t* run_offsets = row_offsets + round_up(tiles + lanes, 16);
  auto* zeros = reinterpret_cast<float*>(run_offsets + round_up(p.segments + lanes, 16));
  const Planes inputs(reinterpret_cast<std::byte*>(zeros + round_up(p.inputs, 16)), input_tiles, p.inputs);
  const Planes products(inputs.data + Points * inputs.point_bytes, tiles, panel_columns);
  fill_offsets(row_offsets, tiles, 0, inputs.tile_bytes);
  fill_offsets(run_offsets, p.segments, 0, p.spacing * inputs.tile_bytes);
  __builtin_memset(zeros, 0, sizeof(float) * p.inputs);
  transform_inputs<Points>(strip, input_tiles, zeros, inputs);

  Product product = product_of_rows(row_offsets, p.inputs, products.tile_bytes, Finish::raw);
  product.rows = tiles;
  const ptrdiff_t output_words = (ptrdiff_t{Points - 1} * p.segments + 1) * p.inputs;
  product.panel = work.operands[0] + 4 * (round_up(p.outputs, lanes) + work.channel_begin * output_words);
  // The transforms would wait for memory, which the products leave idle. So between products, the results'
  // lines and the next strip's inputs are asked for, as many at a time as the cache can have on their way.
  const ptrdiff_t calls = Points * ceil_div(work.channel_end - work.channel_begin, panel_columns);
  const bool whole = work.channel_end - work.channel_begin == p.outputs;
  Prefetcher results(work.output, whole ? 4 * strip.outputs * p.outputs : 0, Points);
  Prefetcher next(strip[strip.end], whole ? 4 * strip.outputs * p.inputs : 0, calls);
  for (ptrdiff_t channel = work.channel_begin; channel < work.channel_end; channel += panel_columns) {
    const ptrdiff_t columns = least(panel_columns, work.channel_end - channel);
    product.columns = round_up(columns, lanes);
    for (ptrdiff_t point = 0; point < Points; ++point) {
      product.runs = point == Points - 1 ? 1 : p.segments;
      product.run_offsets = run_offsets + p.segments - product.runs;
      product.input = inputs.data + point * inputs.point_bytes;
      product.output = products.data + point * products.point_bytes;
      results.advance();
      next.advance();
      product.panel = multiply_floats(product);
    }
    transform_outputs<Points>(strip, tiles, products, channel, columns);
  }
}

// Scratch: one window, in the order of a filter.
void convolve_directly(const Strip& strip, ptrdiff_t output) {
  const Work& work = strip.work;
  const Winograd1dParams& p = strip.p;
  auto* window = reinterpret_cast<float*>(work.scratch);
  bool any = false;
  for (ptrdiff_t tap = 0; tap < p.rows.size; ++tap) {
    const ptrdiff_t pixel = output + tap * p.spacing;
    for (ptrdiff_t input = 0; input < p.inputs; ++input) {
      const float value = strip.has(pixel) ? strip[pixel][input] : 0;
      window[p.taps_last != 0 ? input * p.rows.size + tap : tap * p.inputs + input] = value;
      any |= value != 0;
    }
  }
  const ptrdiff_t depth = any ? ptrdiff_t{p.rows.size} * p.inputs : 0;
  const Clamp clamp(p.range);
  for (ptrdiff_t channel = work.channel_begin; channel < work.channel_end; ++channel) {
    const std::byte* filter = work.operands[1] + 4 * channel * depth;
    const F32 sum = sum_of_run(depth, [&](ptrdiff_t at, ptrdiff_t count) __attribute__((always_inline)) {
      return Floats32{window}(at, count) * load_first<F32>(filter + 4 * at, 4 * count);
    });
    store(work.output + 4 * (output * p.outputs + channel),
          clamp(sum + load<float>(work.operands[0] + 4 * channel))[0]);
  }
}

// As in winograd_guard.h, an output is computed again if the pixels that its tile may have mixed in are not
// finite, or are far louder than its own window without that window's loudest pixel.
// Scratch: [one window][each pixel's energy].
void guard(const Strip& strip) {
  constexpr float widest_ratio = 256;
  const Winograd1dParams& p = strip.p;
  const ptrdiff_t inputs = p.inputs;
  const ptrdiff_t before = p.tile - 1;
  const ptrdiff_t reach = before + ptrdiff_t{p.segments - 1} * p.tile + p.points;
  float* energies = reinterpret_cast<float*>(strip.work.scratch) + p.rows.size * inputs;
  __builtin_memset(energies, 0, sizeof(float) * (strip.outputs + reach * p.spacing + lanes));
  for (ptrdiff_t pixel = strip.begin; pixel < strip.end; ++pixel) {
    const auto square = [values = strip[pixel]](ptrdiff_t at, ptrdiff_t count)
                            __attribute__((always_inline)) {
                              const F32 some = Floats32{values}(at, count);
                              return some * some;
                            };
    energies[before * p.spacing + pixel] =
        across_run(inputs, 0, square, [](F32 a, F32 b) { return a + b; })[0];
  }
  const float allowance = widest_ratio * static_cast<float>(reach) / static_cast<float>(p.rows.size);
  for (ptrdiff_t output = 0; output < strip.outputs; output += lanes) {
    F32 all = {};
    F32 loudest = {};
    F32 others = {};
    for (ptrdiff_t i = 0; i < reach; ++i) {
      const F32 energy = load<F32>(energies + output + i * p.spacing);
      all += energy;
      if (i < before || i >= before + p.rows.size) continue;
      others += min(energy, loudest);
      loudest = max(energy, loudest);
    }
    const I32 even = (all < infinity) & (all <= others * allowance);
    if (!any_lane(~even)) continue;
    for (ptrdiff_t lane = 0; lane < least(lanes, strip.outputs - output); ++lane) {
      if (even[lane] == 0) convolve_directly(strip, output + lane);
    }
  }
}

}  // namespace

Status winograd_1d_f32(const Work& work) {
  const Strip strip(work);
  (strip.p.points == 6 ? convolve<6> : strip.p.points == 8 ? convolve<8> : convolve<10>)(strip);
  guard(strip);
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
