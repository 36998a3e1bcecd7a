// Winograd versions of a 3x3 convolution. WinogradParams has the layout, and kernels/winograd_u8.cpp the
// reason why the integer version is exact.
#include <algorithm>
#include <array>

#include "ops/layout.h"
#include "plan/select/layer.h"
#include "plan/select/weight_reader.h"

namespace sprat {
namespace {

template <class T, size_t Side>
using Transform = std::array<std::array<T, 3>, Side>;

// The weight transforms G. The integer ones are 2 and 24 times the real ones, but for the last row of the
// larger, where the kernel supplies a factor of 4.
constexpr Transform<float, 4> real_2 = {{{1, 0, 0}, {0.5F, 0.5F, 0.5F}, {0.5F, -0.5F, 0.5F}, {0, 0, 1}}};
constexpr Transform<int16_t, 4> whole_2 = {{{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}}};
constexpr Transform<float, 6> real_4 = {{{1.0F / 4, 0, 0},
                                         {-1.0F / 6, -1.0F / 6, -1.0F / 6},
                                         {-1.0F / 6, 1.0F / 6, -1.0F / 6},
                                         {1.0F / 24, 1.0F / 12, 1.0F / 6},
                                         {1.0F / 24, -1.0F / 12, 1.0F / 6},
                                         {0, 0, 1}}};
constexpr Transform<int16_t, 6> whole_4 = {
    {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 6}}};

// to = factors . the three rows that start at `from`, `stride` apart.
template <class T>
void blend(T* __restrict to, const std::array<T, 3>& factors, const T* __restrict from, int64_t stride,
           int64_t count) {
  const auto [a, b, c] = factors;
  for (int64_t i = 0; i < count; ++i)
    to[i] = static_cast<T>(a * from[i] + b * from[stride + i] + c * from[2 * stride + i]);
}

// Lays a few steps of each tap out as the kernel reads them, and then transforms those whole blocks.
template <class Stored, class T, size_t Side>
void pack_weights(std::byte* packed, WeightReader weights, const LayerFacts& layer,
                  const Transform<T, Side>& g, IsaGeometry geometry) {
  constexpr int64_t depth = 4 / sizeof(T);
  constexpr int64_t block_steps = 16;
  const int64_t inputs = layer.in.channels;
  const int64_t steps = ceil_div(inputs, depth);
  const int64_t panel_columns = int64_t{geometry.panel_vectors()} * geometry.lanes();
  std::vector<T> taps(9 * block_steps * panel_columns * depth);
  std::vector<Stored> stored(taps.size());
  std::vector<T> halfway(taps.size() / 3);
  auto* panel = reinterpret_cast<T*>(packed);
  for (int64_t output = 0; output < layer.out.channels; output += panel_columns) {
    const int64_t columns = std::min(panel_columns, layer.out.channels - output);
    const int64_t step_size = round_up(columns, geometry.lanes()) * depth;
    const WeightRows rows = weights.rows(output, columns);
    for (int64_t step = 0; step < steps; step += block_steps) {
      const int64_t size = std::min(block_steps, steps - step) * step_size;
      const int64_t count = std::min(block_steps * depth, inputs - step * depth);
      if (columns * count != size) std::ranges::fill(stored, Stored{});
      for (int64_t tap = 0; tap < 9; ++tap) {
        // Codes move in pairs, and an odd last one by itself.
        const std::byte* from = rows.first + (tap * inputs + step * depth) * sizeof(Stored);
        Stored* to = &stored[tap * size];
        transpose_words(reinterpret_cast<std::byte*>(to), step_size * sizeof(Stored), from, rows.stride,
                        columns, count / depth, depth * sizeof(Stored));
        for (int64_t column = 0; column < columns && count % depth != 0; ++column)
          to[count / depth * step_size + column * depth] =
              static_cast<Stored>(static_cast<int8_t>(from[column * rows.stride + count - 1]));
      }
      std::copy_n(stored.begin(), 9 * size, taps.begin());
      for (size_t y = 0; y < Side; ++y) {
        blend(halfway.data(), g[y], taps.data(), 3 * size, 3 * size);
        for (size_t x = 0; x < Side; ++x)
          blend(panel + ((y * Side + x) * steps + step) * step_size, g[x], halfway.data(), size, size);
      }
    }
    panel += Side * Side * steps * step_size;
  }
}

void pack_plain_filters(std::byte* to, WeightReader weights, const LayerFacts& layer, int64_t width) {
  const int64_t inputs = layer.in.channels;
  for (int64_t output = 0; output < layer.out.channels; output += width, to += 4 * 9 * inputs * width) {
    const WeightRows rows = weights.rows(output, std::min(width, layer.out.channels - output));
    for (int64_t tap = 0; tap < 9; ++tap)
      transpose_words(to + 4 * tap * width, 4 * 9 * width, rows.first + 4 * tap * inputs, rows.stride,
                      rows.count, inputs, 4);
  }
}

struct Version {
  int64_t tile;
  bool plain_filters = false;
};

void pack_winograd(std::byte* to, const LayerFacts& layer, Version version, IsaGeometry geometry) {
  const int64_t tile = version.tile;
  const Bytes codes = layer.integer ? evaluate(layer.weights()) : Bytes();
  const WeightReader weights =
      layer.integer ? WeightReader(codes, layer.out.channels) : WeightReader(layer.weights());
  const int64_t header_bytes = 4 * round_up(layer.out.channels, geometry.lanes());
  std::memcpy(to, layer.initial_sums(codes, 0).data(), 4 * layer.out.channels);
  to += header_bytes;
  if (version.plain_filters) return pack_plain_filters(to, weights, layer, int64_t{2} * geometry.lanes());
  if (!layer.integer) {
    if (tile == 2) return pack_weights<float>(to, weights, layer, real_2, geometry);
    return pack_weights<float>(to, weights, layer, real_4, geometry);
  }
  std::memcpy(to, layer.multipliers().data(), 4 * layer.out.channels);
  to += header_bytes;
  if (tile == 2) return pack_weights<int8_t>(to, weights, layer, whole_2, geometry);
  pack_weights<int8_t>(to, weights, layer, whole_4, geometry);
}

// Whether no codes can take a sum of products to 2^bits.
bool sums_fit(const LayerFacts& layer, int bits) {
  const int64_t depth = 9 * layer.in.channels;
  const int64_t limit = ((int64_t{1} << bits) - 1) / 255;
  if (depth * 128 <= limit) return true;
  if (depth * 128 > INT32_MAX) return false;
  const Bytes weights = evaluate(layer.weights());
  bool fit = true;
  for (int64_t output = 0; output < layer.out.channels && fit; ++output) {
    int32_t total = 0;
    int32_t positive = 0;
    for (const int8_t weight : weights.as<int8_t>().subspan(output * depth, depth)) {
      total += weight;
      positive += std::max<int8_t>(weight, 0);
    }
    fit = std::max(positive, positive - total) <= limit;
  }
  weights.release_pages();
  return fit;
}

// Whether a filter looks designed rather than trained: it is of small whole numbers or their halves, or its
// corners mirror each other, as those of a box, an edge detector and a filter of zeros do.
bool has_designed_filter(const LayerFacts& layer) {
  const int64_t inputs = layer.in.channels;
  WeightReader weights(layer.weights());
  int found = 0;
  for (int64_t output = 0; output < layer.out.channels && found == 0; ++output) {
    const std::byte* taps = weights.rows(output, 1).first;
    for (int64_t input = 0; input < inputs; ++input) {
      const auto size = [&](int64_t tap) {
        uint32_t bits = 0;
        std::memcpy(&bits, taps + 4 * (tap * inputs + input), 4);
        return bits & INT32_MAX;
      };
      uint32_t bits = 0;
      for (int64_t tap = 0; tap < 9; ++tap) bits |= size(tap);
      found |= int{(bits & 0xffff) == 0} | (int{size(0) == size(2)} & int{size(6) == size(8)});
    }
  }
  if (const Value source = under_layout(layer.weights()); source.is(constant_op))
    source->bytes->release_pages();
  return found != 0;
}

// A direct convolution is exact on whole numbers, and cancels to exact zeros; float Winograd does neither.
// Trained filters give an exact result only for a window of zeros, which kernels/winograd_guard.h keeps.
bool must_stay_exact(const LayerFacts& layer, passes::Exposure exposure) {
  return exposure == passes::Exposure::direct ||
         (exposure == passes::Exposure::behind_layers && has_designed_filter(layer));
}

StagePlan winograd_stage(const LayerFacts& layer, const Target& target, Version version) {
  const int64_t tile = version.tile;
  const IsaGeometry geometry = target.geometry();
  const int64_t lanes = geometry.lanes();
  const int64_t positions = (tile + 2) * (tile + 2);
  const int64_t steps = ceil_div(layer.in.channels, layer.integer ? 2 : 1);
  const int64_t outputs = round_up(layer.out.channels, lanes);
  const KernelId kernel = layer.integer ? KernelId::winograd_u8 : KernelId::winograd_f32;

  StagePlan stage = window_stage(layer.node, layer.attrs.rows);
  const StoredFilters filters = stored_filters(layer.weights());
  if (!layer.integer) stage.spare = filters.source;
  stage.set_kernel(kernel, WinogradParams{.rows = layer.row_axis(),
                                          .columns = layer.column_axis(),
                                          .inputs = narrow(layer.in.channels),
                                          .outputs = narrow(layer.out.channels),
                                          .tile = narrow(tile),
                                          .plain_filters = version.plain_filters ? 1 : 0,
                                          .taps_last = filters.taps_last ? 1 : 0,
                                          .pad_code = layer.pad_code(),
                                          .range = layer.range()});
  const int64_t words =
      version.plain_filters ? round_up(outputs, 2 * lanes) * 9 * steps : outputs * positions * steps;
  stage.packing =
      Packing{layer.packing_key(kernel, {lanes, geometry.panel_vectors(), version.plain_filters ? 0 : tile}),
              saturated_size(4 * (2 * outputs + words)),
              [=](std::byte* to) { pack_winograd(to, layer, version, geometry); }};
  stage.row_step = tile;
  stage.channel_step = geometry.panel_vectors() * lanes;

  const double tiles_a_row = real(ceil_div(layer.out.columns, tile)) / real(tile);
  const double input_bytes = real(4 * round_up(steps, lanes));
  const double count = real(positions);
  stage.scratch = {.fixed = 512 + input_bytes + 128 * count,
                   .per_row = tiles_a_row * (4 + count * (input_bytes + 4 * real(stage.channel_step)))};

  const double vectors_a_channel = real(outputs) / real(lanes * layer.out.channels);
  const double products =
      count * real(steps) * (layer.integer ? target.pair_cycles() : target.vector_cycles());
  // Each position of a tile is stored and loaded once more on either side of the product.
  const double transform = count * 5 * target.vector_cycles();
  stage.cycles = {.fixed = 200,
                  .per_row = tiles_a_row * (3 * count + transform * input_bytes / geometry.vector_bytes),
                  .per_channel = vectors_a_channel * (products + 20 * count),
                  .per_row_and_channel = tiles_a_row * vectors_a_channel * (products + 1.5 * transform)};
  if (version.plain_filters) {
    // Each call stores every transformed weight, and its sums are loaded and stored for each few inputs.
    stage.cycles.per_channel += vectors_a_channel * 2 * products;
    stage.cycles.per_row_and_channel *= 1.2;
  }
  return stage;
}

}  // namespace

Candidates winograd_candidates(const LayerFacts& layer, const Request& request) {
  const Target& target = request.target;
  const auto suits = [](const Window& window) {
    return window.size == 3 && window.stride == 1 && window.dilation == 1;
  };
  if (!suits(layer.attrs.rows) || !suits(layer.attrs.columns) || layer.attrs.groups != 1) return {};
  if (layer.integer && layer.finish != Finish::codes) return {};
  // The kernel finds a strip's transformed tiles by 32-bit offsets.
  const double tiles = real(ceil_div(layer.out.rows, 2) * ceil_div(layer.out.columns, 2));
  if (tiles * real(round_up(4 * layer.in.channels, 64)) > INT32_MAX) return {};
  if (const StagePlan* chosen = request.chosen) {
    if (chosen->kernel != KernelId::winograd_f32 && chosen->kernel != KernelId::winograd_u8) return {};
    WinogradParams params = {};
    std::memcpy(&params, chosen->params.data(), sizeof params);
    return {winograd_stage(layer, target, {params.tile, params.plain_filters != 0})};
  }
  if (!layer.integer && must_stay_exact(layer, request.exposure)) return {};
  Candidates candidates;
  if (!layer.integer && target.geometry().vector_bytes >= WinogradParams::narrowest_for_plain_filters)
    candidates.push_back(winograd_stage(layer, target, {.tile = 4, .plain_filters = true}));
  if (!layer.integer || sums_fit(layer, 29)) candidates.push_back(winograd_stage(layer, target, {2}));
  if (!layer.integer || sums_fit(layer, 25)) candidates.push_back(winograd_stage(layer, target, {4}));
  return candidates;
}

}  // namespace sprat
