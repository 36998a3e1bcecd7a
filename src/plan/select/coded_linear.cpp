// Float linear layers whose weights are codes, as `keep_weights_coded` spells them, or fit 16-bit floats.
// CodedLinearParams has the layout.
#include "kernels/product_params.h"
#include "ops/quantize.h"
#include "passes/rewrite.h"
#include "plan/select/halves.h"
#include "plan/select/layer.h"
#include "plan/select/select.h"
#include "plan/select/weight_reader.h"

namespace sprat {
namespace {

using Format = CodedLinearParams::Format;

bool is_half(Format format) { return format == Format::float16 || format == Format::bfloat16; }

std::optional<Format> format_of(Value weights, const Request& request) {
  // Smaller weights stay in cache, where widening them would only cost time.
  constexpr int64_t fewest_halves = 1 << 16;
  if (!weights.is_constant() || weights.dtype() != DType::float32) return std::nullopt;
  if (weights.is(ops::dequantize_axis_op)) {
    if (weights.input(1).shape()[0] != weights.shape()[0]) return std::nullopt;
    if (weights->inputs.size() == 2)
      return weights.input(0).dtype() == DType::int8 ? std::optional(Format::int8) : std::nullopt;
    const bool nibbles =
        weights.input(0).dtype() == DType::uint4 && passes::scalar_of(weights.input(2)) == 8.0;
    return nibbles ? std::optional(Format::int4) : std::nullopt;
  }
  const DType dtype =
      weights.type().elements() < fewest_halves ? DType::float32 : narrowest_float(weights, request);
  if (dtype == DType::float32) return std::nullopt;
  return dtype == DType::float16 ? Format::float16 : Format::bfloat16;
}

void pack_coded(std::byte* to, const LayerFacts& layer, const CodedLinearParams& p, int64_t width) {
  const bool halves = is_half(p.format);
  WeightReader weights(halves ? layer.weights() : layer.weights().input(0));
  const Bytes scales = halves ? Bytes() : evaluate(layer.weights().input(1));
  const Bytes bias = evaluate(layer.bias());
  const int64_t group_bytes = int64_t{4} * p.steps;
  std::vector<std::byte> narrowed(halves ? width * group_bytes : 0);
  for (int64_t first = 0; first < layer.out.channels; first += width) {
    const int64_t columns = std::min(width, layer.out.channels - first);
    const WeightRows rows = weights.rows(first, columns);
    std::memcpy(to, bias.data() + 4 * first, 4 * columns);
    to += 4 * width;
    for (int64_t group = 0; group < p.groups; ++group, to += width * (4 + group_bytes)) {
      std::byte* steps = to + 4 * width;
      if (halves) {
        std::fill_n(reinterpret_cast<float*>(to), width, 1.0F);
        narrow_exactly(narrowed.data(), rows.first, columns * p.depth,
                       p.format == Format::float16 ? DType::float16 : DType::bfloat16);
        pack_run(steps, width, {narrowed.data(), group_bytes, columns}, group_bytes, 2);
        continue;
      }
      pack_run(to, width, {scales.data() + 4 * (first * p.groups + group), int64_t{4} * p.groups, columns}, 4,
               4);
      pack_run(steps, width, {rows.first + group * group_bytes, rows.stride, columns}, group_bytes, 4);
      auto* words = reinterpret_cast<uint64_t*>(steps);
      for (int64_t i = 0; p.format == Format::int4 && i < width * group_bytes / 8; ++i)
        words[i] ^= 0x8888888888888888;
    }
  }
}

}  // namespace

Candidates select_coded_linear(const Request& request) {
  if (!request.node.is(ops::linear_op)) return {};
  const Value weights = request.node.input(1);
  const std::optional<Format> format = format_of(weights, request);
  if (!format) return {};
  const int64_t depth = weights.shape()[1];
  const int64_t groups = is_half(*format) ? 1 : weights.input(1).shape()[1];
  const int64_t step_depth = is_half(*format) ? 2 : format == Format::int8 ? 4 : 8;
  const std::optional<LayerFacts> layer = LayerFacts::of(request.node);
  if (!layer || depth / groups % step_depth != 0) return {};

  const IsaGeometry geometry = request.target.geometry();
  const int64_t width = int64_t{geometry.panel_vectors()} * geometry.lanes();
  StagePlan stage = window_stage(request.node, {});
  const CodedLinearParams params = {
      stage.out.extent(), *format, narrow(depth), narrow(groups), narrow(depth / groups / step_depth),
      layer->range()};
  stage.set_kernel(KernelId::coded_linear, params);
  stage.channel_step = width;
  stage.packing =
      Packing{layer->packing_key(KernelId::coded_linear, {width}),
              saturated_size(round_up(stage.out.channels, width) * 4 * (1 + groups + depth / step_depth)),
              [facts = *layer, params, width](std::byte* to) { pack_coded(to, facts, params, width); }};
  stage.scratch = {.fixed = real(128 + 4 * width * (depth + 1)), .per_row = real(4 * stage.out.columns)};
  const double products = real(depth + 4) * request.target.vector_cycles() / geometry.lanes();
  stage.cycles = {
      .fixed = 150, .per_channel = 3 * products, .per_row_and_channel = real(stage.out.columns) * products};
  return {stage};
}

}  // namespace sprat
