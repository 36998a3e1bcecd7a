#include "ops/conv.h"

#include "base/checked.h"
#include "ops/codes.h"
#include "ops/elements.h"
#include "ops/generate.h"
#include "ops/layout.h"

namespace sprat {
namespace {

// A linear layer is a 1x1 convolution of one row of pixels.
struct Geometry {
  int64_t images = 1;
  int64_t height = 1;
  int64_t width = 1;
  int64_t channels = 1;
  int64_t result_height = 1;
  int64_t result_width = 1;
  int64_t outputs = 1;
};

Geometry conv_geometry(const Call& call) {
  const Shape& x = call.in[0].shape;
  const Shape& y = call.out.shape;
  return {x[0], x[1], x[2], x[3], y[1], y[2], y[3]};
}

Geometry linear_geometry(const Call& call) {
  const int64_t rows = call.out.elements() / call.out.shape.back();
  return {1, 1, rows, call.in[0].shape.back(), 1, rows, call.out.shape.back()};
}

// `Arithmetic` has the type of a Sum, `dot(x position, weight position, count)` and
// `finish(result position, output, sum)`.
template <class Arithmetic>
void convolve(const Geometry& size, const ConvAttrs& attrs, const Arithmetic& arithmetic) {
  const int64_t depth = size.channels / attrs.groups;
  const int64_t group_outputs = size.outputs / attrs.groups;
  const auto window_sum = [&](int64_t image, int64_t row, int64_t column, int64_t group, int64_t output) {
    typename Arithmetic::Sum sum = 0;
    for (int64_t i = 0; i < attrs.rows.size; ++i) {
      const int64_t y = attrs.rows.start(row) + i * attrs.rows.dilation;
      if (y < 0 || y >= size.height) continue;
      for (int64_t j = 0; j < attrs.columns.size; ++j) {
        const int64_t x = attrs.columns.start(column) + j * attrs.columns.dilation;
        if (x < 0 || x >= size.width) continue;
        sum += arithmetic.dot(((image * size.height + y) * size.width + x) * size.channels + group * depth,
                              ((output * attrs.rows.size + i) * attrs.columns.size + j) * depth, depth);
      }
    }
    return sum;
  };
  int64_t position = 0;
  for (int64_t line = 0; line < size.images * size.result_height; ++line) {
    const int64_t image = line / size.result_height;
    const int64_t row = line % size.result_height;
    for (int64_t column = 0; column < size.result_width; ++column) {
      for (int64_t group = 0; group < attrs.groups; ++group) {
        for (int64_t output = group * group_outputs; output < (group + 1) * group_outputs; ++output) {
          arithmetic.finish(position++, output, window_sum(image, row, column, group, output));
        }
      }
    }
  }
}

// Whole blocks of a fixed size let the compiler use vectors.
template <class Sum, int Lanes, class Product>
Sum sum_in_lanes(int64_t count, const Product& product) {
  Sum sum = 0;
  int64_t done = 0;
  if (count >= Lanes) {
    Sum lanes[Lanes] = {};
    for (; done + Lanes <= count; done += Lanes) {
      for (int lane = 0; lane < Lanes; ++lane) lanes[lane] += product(done + lane);
    }
    for (const Sum lane : lanes) sum += lane;
  }
  for (; done < count; ++done) sum += product(done);
  return sum;
}

template <class T>
struct FloatArithmetic {
  using Sum = double;

  Sum dot(int64_t x_at, int64_t weights_at, int64_t count) const {
    const T* x = call.in[0].as<T>() + x_at;
    const T* weights = call.in[1].as<T>() + weights_at;
    return sum_in_lanes<Sum, 4>(count, [&](int64_t i) { return Sum{x[i]} * weights[i]; });
  }

  void finish(int64_t position, int64_t output, Sum sum) const {
    call.out.as<T>()[position] = clamp(static_cast<T>(sum + call.in[2].as<T>()[output]));
  }

  const Call& call;
  Clamp<T> clamp{call.attrs<ConvAttrs>().bounds};
};

template <class Weight>
struct IntegerArithmetic {
  using Sum = uint32_t;

  Sum dot(int64_t x_at, int64_t weights_at, int64_t count) const {
    const uint8_t* x = call.in[0].as<uint8_t>() + x_at;
    const Weight* weights = call.in[1].as<Weight>() + weights_at;
    return sum_in_lanes<Sum, 16>(count, [&](int64_t i) {
      return static_cast<Sum>(static_cast<int16_t>((x[i] ^ sign_bit) - zero_byte) * weights[i]);
    });
  }

  void finish(int64_t position, int64_t output, Sum products) const {
    const auto sum = static_cast<int32_t>(products + call.in[2].as<uint32_t>()[output]);
    const TensorView& out = call.out;
    const TensorView& scales = call.in[3];
    const int64_t channel = scales.shape[0] == 1 ? 0 : output;
    if (out.dtype == DType::int32) {
      out.as<int32_t>()[position] = sum;
    } else if (scales.dtype == DType::int32) {
      const int32_t* factor = scales.as<int32_t>() + 2 * channel;
      const int64_t code = int64_t{scale_q31(sum, factor[0], factor[1])} + out.quant.zero_point;
      out.as<uint8_t>()[position] = static_cast<uint8_t>(std::clamp<int64_t>(code, range.min, range.max));
    } else if (const float step = call.in[0].quant.scale * scales.as<float>()[channel]; out.quant) {
      const float scaled = static_cast<float>(sum) * (step / out.quant.scale);
      out.as<uint8_t>()[position] = static_cast<uint8_t>(to_code(scaled, out.quant.zero_point, range));
    } else {
      out.as<float>()[position] = clamp(static_cast<float>(sum) * step);
    }
  }

  const Call& call;
  // Signed codes are read as unsigned ones, 128 higher.
  int sign_bit = call.in[0].dtype == DType::int8 ? 128 : 0;
  int zero_byte = call.in[0].quant.zero_point + sign_bit;
  CodeRange range = code_bounds(call.attrs<ConvAttrs>().bounds, call.out);
  Clamp<float> clamp{call.attrs<ConvAttrs>().bounds};
};

Status run_layer(const Call& call, const Geometry& size) {
  const auto& attrs = call.attrs<ConvAttrs>();
  const DType weights = call.in[1].dtype;
  if (weights == DType::float32) convolve(size, attrs, FloatArithmetic<float>{call});
  if (weights == DType::float64) convolve(size, attrs, FloatArithmetic<double>{call});
  if (weights == DType::int8) convolve(size, attrs, IntegerArithmetic<int8_t>{call});
  if (weights == DType::int16) convolve(size, attrs, IntegerArithmetic<int16_t>{call});
  return Status::ok;
}

Status run_conv(const Call& call) { return run_layer(call, conv_geometry(call)); }
Status run_linear(const Call& call) { return run_layer(call, linear_geometry(call)); }

std::string describe_layer(const Node& node) {
  const auto& attrs = node.attrs<ConvAttrs>();
  const Shape& weights = node.inputs[1].shape();
  std::string text = node.op == &ops::conv_op ? to_string(attrs.rows, attrs.columns)
                                              : fmt::format("{} to {}", weights[1], weights[0]);
  if (attrs.groups > 1) text += weights[3] == 1 ? " depthwise" : fmt::format(" groups {}", attrs.groups);
  return text + to_string(attrs.bounds) + (attrs.rounding == Rounding::q31 ? " q31" : "");
}

int64_t layer_macs(const Node& node) {
  const Shape& weights = node.inputs[1].shape();
  return node.type.elements() * weights.product(1, weights.rank());
}

// A layer without inputs still walks its windows.
double empty_window_visits(const Node& node) {
  const Shape& weights = node.inputs[1].shape();
  return weights[3] != 0 ? 0 : static_cast<double>(node.type.elements() * weights[1] * weights[2]);
}

Value checked_bias(const Layer& layer, DType dtype) {
  const Dims shape = {layer.weights.dims()[0]};
  if (!layer.bias) return ops::full(layer.weights.graph(), {dtype, shape}, 0);
  require(layer.bias.dtype() == dtype && layer.bias.elements() == shape[0],
          "the layer needs a {} bias of shape {}, not {} of shape {}", dtype, shape, layer.bias.dtype(),
          layer.bias.dims());
  return ops::view(layer.bias, {dtype, shape});
}

Value checked_scales(const Layer& layer, Rounding rounding) {
  const bool q31 = rounding == Rounding::q31;
  const Dim outputs = layer.weights.dims()[0];
  const int64_t width = q31 ? 2 : 1;
  const Dim count = layer.scales.elements();
  require(layer.scales.dtype() == (q31 ? DType::int32 : DType::float32) &&
              (count == width || count == width * outputs),
          "{} scales of shape {} do not fit a layer with {} outputs", layer.scales.dtype(),
          layer.scales.dims(), outputs);
  if (!q31) return ops::reshape(layer.scales, {count});
  return ops::broadcast_to(ops::reshape(layer.scales, {count / 2, 2}), {outputs, 2});
}

Value add_integer_layer(const Op& op, Value x, const Layer& layer, const ConvAttrs& attrs,
                        const Dims& shape) {
  require(holds_codes(x), "an integer layer needs 8-bit codes with a scale, not plain {}", x.dtype());
  require(layer.weights.dtype() == DType::int8 || layer.weights.dtype() == DType::int16,
          "an integer layer needs int8 or int16 weights, not {}", layer.weights.dtype());
  require(layer.weights.quant().zero_point == 0, "an integer layer needs weights without a zero point");
  OpenType type{layer.result_dtype, shape, layer.result_quant};
  if (type.dtype == DType::float32) type.quant = {};
  require(holds_codes(type.hint()) || type.dtype == DType::int32 ||
              (type.dtype == DType::float32 && attrs.rounding != Rounding::q31),
          "an integer layer cannot give plain {}", type.dtype);
  return x.graph().add(op,
                       {x, ops::retag(layer.weights, {}), checked_bias(layer, DType::int32),
                        checked_scales(layer, attrs.rounding)},
                       type, attrs);
}

Value add_layer(const Op& op, Value x, const Layer& layer, const ConvAttrs& attrs, const Dims& shape) {
  require_bounds(attrs.bounds);
  if (layer.scales) return add_integer_layer(op, x, layer, attrs, shape);
  require_same_dtype(op.name, x, layer.weights);
  const DType computed = compute_type(x.dtype());
  const Value bias = checked_bias(layer, x.dtype());
  const Value result = x.graph().add(
      op, {ops::cast(x, computed), ops::cast(layer.weights, computed), ops::cast(bias, computed)},
      {computed, shape}, attrs);
  return ops::narrow(result, x.dtype());
}

}  // namespace

namespace ops {

constinit const Op conv_op{.name = "conv",
                           .reference = run_conv,
                           .describe = describe_layer,
                           .macs = layer_macs,
                           .visits = empty_window_visits};
constinit const Op linear_op{
    .name = "linear", .reference = run_linear, .describe = describe_layer, .macs = layer_macs};

Value conv(Value x, const Layer& layer, ConvAttrs attrs) {
  const Dims& input = x.dims();
  const Dims& weights = layer.weights.dims();
  require(input.rank() == 4 && weights.rank() == 4 && attrs.groups > 0 && weights[0] % attrs.groups == 0 &&
              weights[3] * attrs.groups == input[3],
          "weights {} (outputs, height, width, inputs) in {} groups do not fit the channels-last input {}",
          weights, attrs.groups, input);
  attrs.rows.size = weights[1].pinned();
  attrs.columns.size = weights[2].pinned();
  const Dims shape = {input[0], window_positions(attrs.rows, input[1]),
                      window_positions(attrs.columns, input[2]), weights[0]};
  return add_layer(conv_op, x, layer, attrs, shape);
}

Value linear(Value x, const Layer& layer, const Bounds& bounds, Rounding rounding) {
  const Dims& weights = layer.weights.dims();
  require(x.rank() >= 1 && weights.rank() == 2 && weights[1] == x.dims().back(),
          "weights {} (outputs, inputs) do not fit the input {}", weights, x.dims());
  return add_layer(linear_op, x, layer, {.bounds = bounds, .rounding = rounding},
                   with_dim(x.dims(), x.rank() - 1, weights[0]));
}

Layer layer_of(Value node) {
  return {node.input(1), node.input(2), node->inputs.size() > 3 ? node.input(3) : Value(), node.dtype(),
          node.quant()};
}

}  // namespace ops
}  // namespace sprat
