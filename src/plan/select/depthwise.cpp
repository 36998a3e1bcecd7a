// Convolutions with one input and one output a group. DepthwiseParams has the layouts.
#include <bit>

#include "plan/select/layer.h"
#include "plan/select/select.h"

namespace sprat {
namespace {

void pack_floats(std::byte* packed, const LayerFacts& layer, int64_t lanes) {
  const Bytes weights = evaluate(layer.weights());
  const Bytes bias = evaluate(layer.bias());
  const int64_t taps = layer.taps();
  const int64_t channels = layer.out.channels;
  const auto place = [&](int64_t channel, int64_t slot) {
    float* to = reinterpret_cast<float*>(packed) + (slot - slot % lanes) * (1 + taps) + slot % lanes;
    to[0] = bias.as<float>()[channel];
    for (int64_t tap = 0; tap < taps; ++tap)
      to[(1 + tap) * lanes] = weights.as<float>()[channel * taps + tap];
  };
  for (int64_t channel = 0; channel < channels; ++channel) place(channel, channel);
  for (int64_t i = 0; i < lanes && channels > lanes; ++i)
    place(channels - lanes + i, round_up(channels, lanes) + i);
}

int64_t block_vectors(const DepthwiseParams& p) {
  return 8 + int64_t{4} * p.band_rows * p.row_groups * p.columns.size;
}

// A column of three weights for the byte multiply, which saturates if a pair adds up to more than 128. The
// pairs go with the rows 0, 1 and 2, 1, and each has a factor, so the middle weight can be shared out.
struct ScaledPairs {
  int8_t pairs[2][2];
  int16_t factors[2];
};

ScaledPairs scaled_pairs(int top, int middle, int bottom) {
  const auto make = [](int first, int second, int factor, int third, int fourth, int other_factor) {
    const auto byte = [](int weight) { return static_cast<int8_t>(weight); };
    return ScaledPairs{{{byte(first), byte(second)}, {byte(third), byte(fourth)}},
                       {static_cast<int16_t>(factor), static_cast<int16_t>(other_factor)}};
  };
  const int share = std::clamp(middle, -128 - std::min(top, 0), 128 - std::max(top, 0));
  if (std::abs(bottom + middle - share) <= 128) return make(top, share, 1, bottom, middle - share, 1);
  // All three have one sign. A multiple of the top weight that overshoots leaves a rest of the other sign.
  const auto times = static_cast<int>(ceil_div(std::abs(middle), std::abs(top)));
  if (times < 128) return make(1, times, top, bottom, middle - times * top, 1);
  // Only -1, -128, -128 is left.
  return make(top, 0, 1, bottom / 2, middle / 2, 2);
}

void pack_scaled_pairs(std::byte* lane, std::span<const int8_t> taps, int64_t vector_bytes) {
  for (size_t column = 0; column < 3; ++column, lane += vector_bytes) {
    const ScaledPairs weights = scaled_pairs(taps[column], taps[3 + column], taps[6 + column]);
    std::memcpy(lane, weights.pairs, 4);
    std::memcpy(lane + 3 * vector_bytes, weights.factors, 4);
  }
}

// See DepthwiseParams.
void repeat_last_block(std::byte* packed, const DepthwiseParams& p, int64_t vector_bytes) {
  const int64_t channels = (p.channels - 1) % vector_bytes + 1;
  const auto piece = static_cast<int64_t>(std::bit_ceil(std::max<uint64_t>(channels, 16)));
  std::byte* vector = packed + (p.channels - channels) * block_vectors(p);
  for (int64_t i = 0; i < block_vectors(p); ++i, vector += vector_bytes) {
    for (int64_t at = piece; at < vector_bytes; at += piece) std::memcpy(vector + at, vector, piece);
  }
}

void pack_codes(std::byte* packed, const LayerFacts& layer, const DepthwiseParams& p, IsaGeometry geometry) {
  const Bytes weights = evaluate(layer.weights());
  const std::vector<uint32_t> sums = layer.initial_sums(weights, geometry.code_offset);
  const std::vector<float> multipliers = layer.multipliers();
  const int64_t vector_bytes = geometry.vector_bytes;
  const int64_t depth = geometry.int8_depth();
  // Where each tap goes for each row of the band, from the first vector of weights.
  std::vector<int64_t> places;
  for (int64_t row = 0; row < p.band_rows; ++row) {
    for (int64_t tap = 0; tap < layer.taps(); ++tap) {
      const int64_t position = row * p.rows.stride % depth + tap / p.columns.size;
      const int64_t vector =
          (row * 4 * p.row_groups + position / depth) * p.columns.size + tap % p.columns.size;
      const int64_t slot = position % depth;
      places.push_back(vector * vector_bytes + (geometry.widening_dot
                                                    ? slot / 2 * (vector_bytes / 2) + slot % 2
                                                    : slot * (4 / depth)));
    }
  }
  for (int64_t channel = 0; channel < layer.out.channels; ++channel) {
    const int64_t within = channel % vector_bytes;
    const int64_t quarter = within % 16 / 4;
    std::byte* lane = packed + (channel - within) * block_vectors(p) + 4 * (within / 16 * 4 + within % 4);
    std::memcpy(lane + quarter * vector_bytes, &sums[channel], 4);
    std::memcpy(lane + (4 + quarter) * vector_bytes, &multipliers[channel], 4);
    lane += (8 + quarter * p.row_groups * p.columns.size) * vector_bytes;
    if (geometry.widening_dot) lane -= 2 * (within % 4);
    const std::span<const int8_t> taps = weights.as<int8_t>().subspan(channel * layer.taps(), layer.taps());
    if (p.in_registers != 0 && geometry.multiplies_bytes()) {
      pack_scaled_pairs(lane, taps, vector_bytes);
      continue;
    }
    for (auto place = places.begin(); place != places.end();) {
      for (const int8_t weight : taps) {
        if (depth == 4) {
          lane[*place++] = static_cast<std::byte>(weight);
        } else {
          const auto wide = int16_t{weight};
          std::memcpy(lane + *place++, &wide, sizeof wide);
        }
      }
    }
  }
  if (p.in_registers != 0) repeat_last_block(packed, p, vector_bytes);
}

// Each call brings a channel's weights, and the rows above its first, into the first-level cache again.
double refill_cycles(const LayerFacts& layer, int64_t weight_bytes) {
  const int64_t halo = std::max<int64_t>(layer.attrs.rows.span() - layer.attrs.rows.stride, 0);
  return real(weight_bytes + halo * layer.in.columns * layer.in.element_bytes) / 24;
}

// How a band of output rows shares interleaved groups of input rows.
struct Band {
  int64_t rows = 1;
  int64_t groups = 0;      // Interleaved for the band.
  int64_t row_groups = 0;  // The most that one row reads.
  double operations = 0;   // For one vector of output bytes.
};

Band band_of(const LayerFacts& layer, int64_t rows, int64_t depth) {
  const Window& window = layer.attrs.rows;
  Band band = {rows, ceil_div((rows - 1) * window.stride + window.size, depth)};
  int64_t operations = 16 * band.groups * layer.attrs.columns.stride;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t groups = ceil_div(row * window.stride % depth + window.size, depth);
    band.row_groups = std::max(band.row_groups, groups);
    operations += groups * layer.attrs.columns.size * (16 / depth) + 20;
  }
  band.operations = real(operations) / real(rows);
  return band;
}

void use_codes_kernel(StagePlan& stage, const LayerFacts& layer, DepthwiseParams params,
                      const Target& target) {
  const IsaGeometry geometry = target.geometry();
  Band band = band_of(layer, 1, geometry.int8_depth());
  for (const int64_t rows : {2, 4}) {
    const Band taller = band_of(layer, rows, geometry.int8_depth());
    // Each row of a band has its own copy of the weights, so a small gain is not worth it.
    if (layer.attrs.rows.dilation == 1 && rows <= layer.out.rows &&
        taller.operations < 0.92 * band.operations)
      band = taller;
  }
  const auto is_3_by = [&](const Window& window) {
    return window.size == 3 && window.dilation == 1 && window.stride == layer.attrs.rows.stride &&
           window.stride <= 2;
  };
  const bool in_registers =
      geometry.slides_in_registers() && is_3_by(layer.attrs.rows) && is_3_by(layer.attrs.columns);
  if (in_registers) {
    band = band_of(layer, geometry.sliding_band(params.rows.stride), geometry.int8_depth());
    band.operations *= 0.75;
  }
  // A chunk's interleaved input takes about a third of the first-level cache.
  const Window& columns = layer.attrs.columns;
  const int64_t tile = geometry.depthwise_tile();
  const int64_t column_bytes = band.groups * 4 * geometry.vector_bytes;
  const int64_t tiles = ceil_div(layer.out.columns, tile);
  const int64_t most_tiles = std::max<int64_t>(
      static_cast<int64_t>(target.l1_bytes) / (3 * column_bytes * tile * columns.stride), 2);
  const int64_t chunk =
      in_registers ? layer.out.columns : ceil_div(tiles, ceil_div(tiles, most_tiles)) * tile;

  params.in_registers = in_registers ? 1 : 0;
  params.band_rows = narrow(band.rows);
  params.row_groups = narrow(band.row_groups);
  params.chunk_columns = narrow(chunk);
  stage.set_kernel(KernelId::depthwise_u8, params);
  stage.packing =
      Packing{layer.packing_key(KernelId::depthwise_u8, {geometry.vector_bytes, geometry.int8_depth(),
                                                         geometry.code_offset, geometry.widening_dot ? 1 : 0,
                                                         band.rows, params.rows.stride, params.in_registers}),
              saturated_size(round_up(layer.out.channels, geometry.vector_bytes) * block_vectors(params)),
              [=](std::byte* to) { pack_codes(to, layer, params, geometry); }};
  stage.row_step = band.rows;
  stage.channel_step = geometry.vector_bytes;
  stage.scratch.fixed =
      real(64 + (in_registers ? 0 : ((chunk - 1) * columns.stride + columns.span()) * column_bytes));
  stage.cycles = {.fixed = 100,
                  .per_channel = refill_cycles(layer, block_vectors(params)),
                  .per_row_and_channel = (real(in_registers ? layer.out.columns : tiles * tile) *
                                              band.operations * 0.6 * target.vector_cycles() +
                                          30) /
                                         geometry.vector_bytes};
}

}  // namespace

Candidates select_depthwise(const Request& request) {
  if (!request.node.is(ops::conv_op)) return {};
  const std::optional<LayerFacts> layer = LayerFacts::of(request.node);
  if (!layer || layer->group_inputs() != 1 || layer->group_outputs() != 1) return {};
  if (layer->integer && layer->finish != Finish::codes) return {};

  StagePlan stage = window_stage(request.node, layer->attrs.rows);
  stage.channelwise = true;
  DepthwiseParams params = {.rows = layer->row_axis(),
                            .columns = layer->column_axis(),
                            .channels = narrow(layer->out.channels),
                            .bounded = layer->bounded(),
                            .pad_code = layer->pad_code(),
                            .range = layer->range()};
  if (layer->integer) {
    use_codes_kernel(stage, *layer, params, request.target);
    return {stage};
  }
  const int64_t lanes = request.target.geometry().lanes();
  // A tile's inputs for two rows, and its weights, take about half of the first-level cache.
  const int64_t rows = layer->attrs.rows.size + layer->attrs.rows.stride;
  const int64_t channel_bytes =
      4 * (rows * (7 * layer->attrs.columns.stride + layer->attrs.columns.size) + layer->taps());
  const int64_t chunk =
      std::max<int64_t>(static_cast<int64_t>(request.target.l1_bytes) / (2 * channel_bytes), 32);
  params.chunk_channels = narrow(round_up(ceil_div(params.channels, ceil_div(params.channels, chunk)), 16));
  stage.set_kernel(KernelId::depthwise_f32, params);
  stage.packing =
      Packing{layer->packing_key(KernelId::depthwise_f32, {lanes}),
              saturated_size(4 * (round_up(layer->out.channels, lanes) + lanes) * (1 + layer->taps())),
              [facts = *layer, lanes](std::byte* to) { pack_floats(to, facts, lanes); }};
  stage.channel_step = 16;
  stage.cycles = {.fixed = 100,
                  .per_channel = refill_cycles(*layer, 4 * (1 + layer->taps())),
                  .per_row_and_channel = real(layer->out.columns * (layer->taps() + 3)) *
                                         request.target.vector_cycles() / real(lanes)};
  return {stage};
}

}  // namespace sprat
