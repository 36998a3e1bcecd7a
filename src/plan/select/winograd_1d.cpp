// Winograd versions of a float convolution along one axis. Winograd1dParams has the layout.
#include "plan/select/conv.h"

#include <algorithm>

#include "kernels/winograd_1d_params.h"
#include "plan/select/weight_reader.h"

namespace sprat {
namespace {

struct Shaping {
  int64_t points;
  int64_t tile;
  int64_t segments;

  int64_t matrices() const { return (points - 1) * segments + 1; }
  double products_an_output() const { return real(matrices()) / real(tile); }
};

Shaping shaping_for(int64_t taps, int64_t points) {
  const int64_t half = points / 2;
  const Shaping cut = {points, half, ceil_div(taps - 1, half)};
  const Shaping whole = {points, points - taps + 1, 1};
  return taps < points && (cut.segments == 1 || whole.products_an_output() <= cut.products_an_output())
             ? whole
             : cut;
}

std::vector<double> finite_points(int64_t points) {
  const float* positive = points == 6   ? winograd_points<6>
                          : points == 8 ? winograd_points<8>
                                        : winograd_points<10>;
  std::vector<double> all = {0};
  for (int64_t i = 0; i < points / 2 - 1; ++i) all.insert(all.end(), {positive[i], -positive[i]});
  return all;
}

// A segment's matrix is its polynomial's value at the point, over the product of the distances to the others.
// At infinity it is the highest coefficient.
std::vector<float> tap_factors(const Shaping& shaping, int64_t point, int64_t count) {
  const std::vector<double> finite = finite_points(shaping.points);
  std::vector<float> factors(count);
  if (point == std::ssize(finite)) {
    if (count == shaping.points - shaping.tile + 1) factors.back() = 1;
    return factors;
  }
  double factor = 1;
  for (const double other : finite) factor /= other == finite[point] ? 1 : finite[point] - other;
  for (float& each : factors) {
    each = static_cast<float>(factor);
    factor *= finite[point];
  }
  return factors;
}

void add_scaled(float* __restrict to, const float* __restrict from, float factor, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] += factor * from[i];
}

void pack_winograd_1d(std::byte* packed, const LayerFacts& layer, const Shaping& shaping,
                      IsaGeometry geometry) {
  WeightReader reader(layer.weights());
  const int64_t outputs = layer.out.channels;
  const int64_t depth = layer.taps() * layer.in.channels;
  const int64_t panel_columns = int64_t{geometry.panel_vectors()} * geometry.lanes();
  std::memcpy(packed, evaluate(layer.bias()).data(), 4 * outputs);
  float* to = reinterpret_cast<float*>(packed) + round_up(outputs, geometry.lanes());
  std::vector<float> taps;  // [taps][inputs][outputs] of a panel.
  for (int64_t output = 0; output < outputs; output += panel_columns) {
    const int64_t columns = std::min(panel_columns, outputs - output);
    const int64_t width = round_up(columns, geometry.lanes());
    const int64_t size = layer.in.channels * width;
    const WeightRows rows = reader.rows(output, columns);
    taps.assign(depth * width, 0);
    transpose_words(reinterpret_cast<std::byte*>(taps.data()), 4 * width, rows.first, rows.stride, columns,
                    depth, 4);
    const int64_t last = shaping.segments - 1;
    for (int64_t point = 0; point < shaping.points; ++point) {
      for (int64_t segment = point == shaping.points - 1 ? last : 0; segment <= last; ++segment, to += size) {
        int64_t tap = segment * shaping.tile;
        for (const float factor :
             tap_factors(shaping, point, segment == last ? layer.taps() - tap : shaping.tile)) {
          if (factor != 0) add_scaled(to, &taps[tap * size], factor, size);
          ++tap;
        }
      }
    }
  }
}

// An output looks designed rather than trained if, for its first inputs, the taps are small whole numbers or
// their halves, or the ends mirror each other.
bool has_designed_output(const LayerFacts& layer) {
  constexpr int64_t sampled_inputs = 4;
  const int64_t taps = layer.taps();
  const int64_t inputs = layer.in.channels;
  const StoredFilters filters = stored_filters(layer.weights());
  const Bytes bytes = unaligned_bytes(filters.source);
  bool found = false;
  for (int64_t output = 0; output < layer.out.channels && !found; ++output) {
    found = true;
    for (int64_t input = 0; input < sampled_inputs; ++input) {
      const auto size = [&](int64_t tap) {
        const int64_t at = filters.taps_last ? input * taps + tap : tap * inputs + input;
        uint32_t bits = 0;
        std::memcpy(&bits, bytes.data() + 4 * (output * taps * inputs + at), 4);
        return bits & INT32_MAX;
      };
      uint32_t bits = 0;
      for (int64_t tap = 0; tap < taps; ++tap) bits |= size(tap);
      found &= (bits & 0xffff) == 0 || size(0) == size(taps - 1);
    }
  }
  bytes.release_pages();
  return found;
}

StagePlan winograd_1d_stage(const LayerFacts& layer, const Target& target, const Shaping& shaping) {
  const IsaGeometry geometry = target.geometry();
  const int64_t lanes = geometry.lanes();
  const StoredFilters filters = stored_filters(layer.weights());
  const int64_t spacing = layer.attrs.rows.dilation * layer.out.columns;
  const int64_t outputs = round_up(layer.out.channels, lanes);
  StagePlan stage = window_stage(layer.node, layer.attrs.rows);
  stage.spare = filters.source;
  stage.set_kernel(KernelId::winograd_1d_f32, Winograd1dParams{.rows = layer.row_axis(),
                                                               .columns = narrow(layer.out.columns),
                                                               .spacing = narrow(spacing),
                                                               .inputs = narrow(layer.in.channels),
                                                               .outputs = narrow(layer.out.channels),
                                                               .points = narrow(shaping.points),
                                                               .tile = narrow(shaping.tile),
                                                               .segments = narrow(shaping.segments),
                                                               .taps_last = filters.taps_last ? 1 : 0,
                                                               .range = layer.range()});
  stage.packing =
      Packing{layer.packing_key(KernelId::winograd_1d_f32, {lanes, geometry.panel_vectors(), shaping.points}),
              saturated_size(4 * outputs * (shaping.matrices() * layer.in.channels + 1)),
              [=](std::byte* to) { pack_winograd_1d(to, layer, shaping, geometry); }};
  stage.row_step = shaping.tile * layer.attrs.rows.dilation;
  stage.channel_step = geometry.panel_vectors() * lanes;

  const double points = real(shaping.points);
  const double tiles_a_row = real(layer.out.columns) / real(shaping.tile);
  const double halo_tiles = real((shaping.segments - 1) * spacing);
  const double input_bytes = real(4 * round_up(layer.in.channels, lanes));
  const double guard_bytes =
      real(layer.taps()) * input_bytes + 4 * real(spacing * (layer.taps() + 2 * shaping.points));
  stage.scratch = {.fixed = 512 + 4 * real(shaping.segments) + input_bytes +
                            points * (384 + halo_tiles * input_bytes) + guard_bytes,
                   .per_row = tiles_a_row * (4 + points * (input_bytes + 4 * real(stage.channel_step)))};

  const double vectors_a_channel = real(outputs) / real(lanes * layer.out.channels);
  const double products = real(shaping.matrices() * layer.in.channels) * target.vector_cycles();
  const double transform = points * 6 * target.vector_cycles();
  const double tile_cycles = 3 * points + transform * input_bytes / geometry.vector_bytes;
  const double pixel_cycles = 8 + input_bytes / geometry.vector_bytes;
  stage.cycles = {.fixed = 300 + halo_tiles * tile_cycles + real((layer.taps() - 1) * spacing) * pixel_cycles,
                  .per_row = tiles_a_row * tile_cycles + real(layer.out.columns) * pixel_cycles,
                  .per_channel = vectors_a_channel * (products + 60 * points),
                  .per_row_and_channel = tiles_a_row * vectors_a_channel * (products + 1.5 * transform)};
  return stage;
}

}  // namespace

Candidates winograd_1d_candidates(const LayerFacts& layer, const Request& request) {
  const Window& rows = layer.attrs.rows;
  const Window& columns = layer.attrs.columns;
  constexpr int64_t fewest_channels = 16;
  if (layer.integer || layer.attrs.groups != 1 || rows.size == 1 || rows.stride != 1 || columns.size != 1 ||
      columns.stride != 1 || layer.in.columns != layer.out.columns ||
      std::min(layer.in.channels, layer.out.channels) < fewest_channels) {
    return {};
  }
  // The kernel finds a strip's transformed tiles by 32-bit offsets.
  const double pixels = real(layer.out.rows + 2 * rows.span()) * real(layer.out.columns);
  if (pixels * real(round_up(4 * layer.in.channels, 64)) > INT32_MAX) return {};
  if (const StagePlan* chosen = request.chosen) {
    if (chosen->kernel != KernelId::winograd_1d_f32) return {};
    Winograd1dParams params = {};
    std::memcpy(&params, chosen->params.data(), sizeof params);
    return {winograd_1d_stage(layer, request.target, shaping_for(rows.size, params.points))};
  }
  // Each further weight must save so many multiplications in a call, to repay its packing within a few.
  constexpr double least_saving = 36;
  Candidates candidates;
  for (const int64_t points : {6, 8, 10}) {
    const Shaping shaping = shaping_for(rows.size, points);
    const double saved = real(layer.out.images * layer.out.rows * layer.out.columns) *
                         (real(rows.size) - shaping.products_an_output());
    if (saved >= least_saving * real(shaping.matrices() - rows.size))
      candidates.push_back(winograd_1d_stage(layer, request.target, shaping));
  }
  // See `must_stay_exact` in winograd.cpp.
  if (candidates.empty() || request.exposure == passes::Exposure::direct ||
      (request.exposure == passes::Exposure::behind_layers && has_designed_output(layer))) {
    return {};
  }
  return candidates;
}

}  // namespace sprat
