// Weights that the source stores as codes, in the forms that XNNPACK and LiteRT take.
#include <cmath>
#include <map>

#include "emit/integer_forms.h"
#include "emit/legalize/steps.h"
#include "passes/coded_weights.h"

namespace sprat::emit {
namespace {

// Both runtimes take only groups of a multiple of this.
constexpr int64_t group_unit = 32;

// An unrolled recurrent layer takes runs of rows.
std::optional<passes::CodedWeights> codes_and_scales(Value weights) {
  if (!weights.is_constant()) return {};
  if (!weights.is(ops::slice_op)) return passes::coded_weights(weights);
  const Value all = weights.input(0);
  const std::optional<passes::CodedWeights> whole = codes_and_scales(all);
  if (!whole || weights.dims() != with_dim(all.dims(), 0, weights.dims()[0]))
    return passes::coded_weights(weights);
  const auto rows = [&](Value x) {
    return ops::slice_axis(x, 0, ops::starts_of(weights)[0], weights.dims()[0]);
  };
  return passes::CodedWeights{rows(whole->codes), rows(whole->scales_of_each_output())};
}

// Brings one group's codes, which are less their zero point, into the range. None if they do not fit.
std::optional<int32_t> fit_group(std::span<int16_t> codes, float& scale, CodeRange range, bool may_shift) {
  if (!std::isfinite(scale)) return {};
  if (!std::isnormal(scale)) {
    std::ranges::fill(codes, 0);
    scale = 0x1p-14F;
  }
  if (scale < 0) {
    for (int16_t& code : codes) code = static_cast<int16_t>(-code);
    scale = -scale;
  }
  const auto [lowest, highest] = std::ranges::minmax(codes);
  const int32_t offset = lowest < range.min ? lowest - range.min : std::max(highest - range.max, 0);
  if (highest - lowest > range.max - range.min || (offset != 0 && !may_shift)) return {};
  return offset;
}

bool fits_nibbles(const PlainWeights& weights) {
  return std::ranges::all_of(weights.codes, [](int8_t code) { return code >= -8 && code <= 7; });
}

// Each is the code plus 8, and the even column is the low one.
Value as_nibbles(Graph& graph, const PlainWeights& weights, const Shape& shape) {
  const Buffer bytes(weights.codes.size() / 2);
  for (size_t i = 0; i < bytes.size(); ++i)
    bytes.as<uint8_t>()[i] =
        static_cast<uint8_t>((weights.codes[2 * i] + 8) | (weights.codes[2 * i + 1] + 8) << 4);
  return graph.constant({DType::uint4, shape}, bytes);
}

class Shrinker {
 public:
  explicit Shrinker(Legalizer& legalizer) : legalizer_(legalizer), graph_(legalizer.graph) {}

  Value replacement(Value node) {
    if (node.is(ops::dynamic_linear_op)) return dynamic(node);
    if (node.is(ops::gather_op)) return table(node);
    if (!passes::is_layer(node) || node->inputs.size() != 3 || node.dtype() != DType::float32) return {};
    const Value weights = node.input(1);
    const Stored& stored = stored_form(weights, false);
    const bool is_linear = node.is(ops::linear_op);
    if (stored.codes && node.input(2).is_constant()) {
      if (stored.codes.dtype() == DType::uint4 && is_linear) {
        legalizer_.warn(
            node, "the runtime rounds each row of a 4-bit layer's input to int8, where the source does not");
        return dynamic_layer(node, stored, node.attrs<ConvAttrs>().bounds);
      }
      if (stored.codes.dtype() == DType::int8 && (is_linear || legalizer_.is_tflite()))
        return float_layer(node, stored);
    }
    if (passes::is_dequantized(weights)) warn_of_floats(node);
    return {};
  }

 private:
  struct Stored {
    Value codes;        // int8, or uint4 with zero point 8. None if the format has no form for them.
    Value scales;       // [outputs, groups].
    Value zero_points;  // Likewise, or none if all are 8.
  };

  void warn_of_floats(Value node) {
    legalizer_.warn(node,
                    "the runtime has no such quantized layer, so its weights are stored as float32. `sprat "
                    "quantize` makes one from the float model");
  }

  const Stored& stored_form(Value weights, bool is_dynamic) {
    static const Stored none;
    if (!weights.is_constant()) return none;
    const auto [place, is_new] = known_.try_emplace({weights->fingerprint, is_dynamic});
    Stored& stored = place->second;
    const std::optional<PlainWeights> plain = is_new ? plain_weights(weights) : std::nullopt;
    if (!plain) return stored;
    const Shape& shape = weights.shape();
    const bool is_grouped = plain->groups > 1;
    if (is_grouped && (shape.rank() != 2 || shape[1] / plain->groups % group_unit != 0)) return stored;
    const bool is_packed = is_grouped || (is_dynamic && shape[1] % 2 == 0 && fits_nibbles(*plain));
    stored.codes = is_packed ? as_nibbles(graph_, *plain, shape) : graph_.constant(shape, plain->codes);
    stored.scales = graph_.constant({shape[0], plain->groups}, plain->scales);
    if (std::ranges::any_of(plain->offsets, [](int32_t offset) { return offset != 0; }))
      stored.zero_points = ops::binary(Binary::subtract, graph_.scalar<int32_t>(8),
                                       graph_.constant(stored.scales.shape(), plain->offsets));
    return stored;
  }

  Value float_layer(Value node, const Stored& stored) const {
    const Value bias = node.input(2);
    std::vector<Value> operands = {node.input(0), stored.codes, bias, lower::flattened(stored.scales)};
    if (legalizer_.is_tflite() || passes::scalar_of(bias) == 0.0)
      return passes::rebuild(node, operands, node.open_type());
    // With a float input, XNNPACK multiplies the bias by the weights' scales too.
    operands[2] = ops::full(graph_, bias.open_type(), 0);
    const Value products = graph_.add(ops::linear_op, operands, node.open_type(), ConvAttrs());
    return ops::binary(Binary::add, products, bias, bounds_of(node));
  }

  Value dynamic_layer(Value node, const Stored& stored, const Bounds& bounds) {
    const Value x = node.input(0);
    Value scales = stored.scales;
    if (scales.shape()[1] > 1) {
      const DType narrow = group_scale_type(legalizer_.options.format);
      // float16 ends early at both sides, and XNNPACK takes no scale of zero.
      const Bounds range = narrow == DType::float16 ? Bounds{0x1p-24, 65504} : Bounds();
      scales = ops::cast(ops::cast(ops::clamp(scales, range), narrow), DType::float32);
      if (evaluate(scales).text() != evaluate(stored.scales).text())
        legalizer_.warn(node, fmt::format("the scales of its groups are rounded to {}", narrow));
    }
    if (!stored.zero_points) return ops::dynamic_linear(x, stored.codes, scales, node.input(2), bounds);
    return ops::binary(Binary::add, ops::dynamic_linear(x, stored.codes, scales, node.input(2)),
                       ops::zero_point_terms(x, scales, stored.zero_points), bounds);
  }

  Value dynamic(Value node) {
    const auto& attrs = node.attrs<DynamicLinearAttrs>();
    const Value codes = node.input(1);
    const Value scales = node.input(3);
    const Value eights =
        codes.dtype() == DType::uint4 ? ops::full(graph_, {DType::int32, scales.dims()}, 8) : Value();
    const Value reals = ops::dequantize_axis(codes, scales, eights);
    const Stored& stored = stored_form(reals, true);
    if (!stored.codes || !node.input(2).is_constant()) {
      warn_of_floats(node);
      return ops::linear(attrs.by_groups != 0 ? node.input(0) : ops::dynamic_round(node.input(0)),
                         {reals, node.input(2)}, attrs.bounds);
    }
    if (node->inputs.size() > 4 || attrs.by_groups != 0)
      legalizer_.warn(
          node,
          "the runtime quantizes its input with one range for each row, so results differ by that rounding");
    return dynamic_layer(node, stored, attrs.bounds);
  }

  // The rows are looked up as codes, and only those become floats.
  Value table(Value node) {
    const Value all = node.input(0);
    const auto& attrs = node.attrs<IndexAttrs>();
    if (attrs.axis != 0 || all.rank() != 2 || !passes::is_dequantized(all)) return {};
    const std::optional<PlainWeights> plain = plain_weights(all);
    const std::optional<passes::CodedWeights> coded = passes::coded_weights(all);
    if (!coded) return {};
    const Value indices = lower::flattened(node.input(1));
    const auto rows_of = [&](Value x) { return ops::gather(x, indices, attrs); };
    const auto [rows, width] = std::pair(all.shape()[0], all.shape()[1]);
    const int64_t groups = coded->scales.shape()[1];
    const Dims grouped = {indices.elements(), groups, width / groups};
    const auto by_group = [&](Value x) {
      return ops::reshape(ops::cast(rows_of(x), DType::float32), with_dim(grouped, 2, 1));
    };
    Value y;
    if (plain && width % 2 == 0 && fits_nibbles(*plain)) {
      const Value bytes = graph_.constant({DType::uint8, {rows, width / 2}},
                                          evaluate(as_nibbles(graph_, *plain, all.shape())));
      y = ops::cast(ops::view(rows_of(bytes), {DType::uint4, grouped}), DType::float32);
      const bool is_centred = std::ranges::count(plain->offsets, 0) == std::ssize(plain->offsets);
      const Value offsets =
          is_centred ? graph_.scalar(0.0F)
                     : by_group(ops::cast(graph_.constant({rows, groups}, plain->offsets), DType::int8));
      y = ops::binary(Binary::add, y, ops::binary(Binary::subtract, offsets, 8));
      y = ops::binary(Binary::multiply, y, by_group(graph_.constant({rows, groups}, plain->scales)));
    } else {
      y = ops::reshape(ops::cast(rows_of(coded->codes), DType::float32), grouped);
      y = ops::binary(Binary::multiply, y, by_group(coded->scales_of_each_output()));
    }
    return ops::reshape(y, node.dims());
  }

  Legalizer& legalizer_;
  Graph& graph_;
  std::map<std::pair<Fingerprint, bool>, Stored> known_;
};

}  // namespace

std::optional<PlainWeights> plain_weights(Value weights) {
  const std::optional<passes::CodedWeights> coded = codes_and_scales(weights);
  if (!coded) return {};
  const Bytes wide = evaluate(ops::cast(coded->codes, DType::int16));
  const Bytes scales = evaluate(coded->scales_of_each_output());
  PlainWeights plain = {.scales = {scales.as<float>().begin(), scales.as<float>().end()},
                        .groups = coded->scales.shape()[1]};
  const bool is_grouped = plain.groups > 1;
  const size_t length = wide.as<int16_t>().size() / plain.scales.size();
  std::vector<int16_t> group(length);
  plain.codes.reserve(wide.as<int16_t>().size());
  for (size_t i = 0; i < plain.scales.size(); ++i) {
    std::ranges::copy(wide.as<int16_t>().subspan(i * length, length), group.begin());
    const std::optional<int32_t> offset = fit_group(
        group, plain.scales[i], is_grouped ? CodeRange{-8, 7} : code_range(DType::int8), is_grouped);
    if (!offset) return {};
    plain.offsets.push_back(*offset);
    for (const int16_t code : group) plain.codes.push_back(static_cast<int8_t>(code - *offset));
  }
  return plain;
}

void keep_weights_small(Legalizer& legalizer) {
  Shrinker shrinker(legalizer);
  passes::rewrite(legalizer.graph, [&](Value node) { return shrinker.replacement(node); });
}

}  // namespace sprat::emit
