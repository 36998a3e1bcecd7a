// XNNPACK's nodes as primitives. A node on codes goes to the integer primitive that rounds as XNNPACK does.
// Where there is none, XNNPACK too computes in float, and `define` quantizes the result.
#include <algorithm>

#include "import/aten/types.h"
#include "import/lower/attention.h"
#include "import/pte/flatbuffer.h"
#include "import/pte/xnnpack_values.h"
#include "ops/ops.h"

namespace sprat::pte {
namespace {

using xnn::Kind;

constexpr uint32_t transposed_flag = 0x1;    // Of FullyConnected's weights.
constexpr uint32_t transposed_b_flag = 0x1;  // Of BatchMatrixMultiply.
constexpr uint32_t tensorflow_flag = 0x4;    // Its padding, or its older resizing.
constexpr uint32_t align_corners_flag = 0x8;

std::string layer_stem(Kind kind) {
  if (kind == Kind::Conv2d) return "conv";
  if (kind == Kind::DepthwiseConv2d) return "depthwise";
  if (kind == Kind::FullyConnected) return "linear";
  std::string stem = xnn::EnumNameKind(kind);
  if (stem.starts_with("Static")) stem.erase(0, 6);
  for (char& letter : stem)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter + 'a' - 'A') : letter;
  return stem;
}

// ConvNode and PoolNode start with the same fields.
template <class Attrs, class Table>
Attrs windows_of(const Table& node, const Bounds& bounds) {
  if ((node.flags() & tensorflow_flag) != 0) fail(Code::unsupported, "TensorFlow's padding is not supported");
  // An average pool has dilation 0.
  return {.rows = {node.height(), node.stride_y(), std::max(node.dilation_y(), 1U), node.pad_top(),
                   node.pad_bottom()},
          .columns = {node.width(), node.stride_x(), std::max(node.dilation_x(), 1U), node.pad_left(),
                      node.pad_right()},
          .bounds = bounds};
}

// Weights whose first axis is the outputs.
Value dequantized(const WeightCodes& weights) {
  const Value codes = signed_codes(weights.codes);
  Shape blocks = weights.scales.shape();
  while (blocks.rank() < codes.rank()) blocks.push_back(1);
  return ops::dequantize_axis(codes, ops::reshape(weights.scales, blocks), {});
}

class NodeTracer {
 public:
  NodeTracer(const xnn::NodeEntry& entry, XnnpackValues& values) : entry_(entry), values_(values) {
    if (entry.range() != nullptr) bounds_ = {entry.range()->lowest(), entry.range()->highest()};
  }

  void add() {
    switch (entry_.node_type()) {
        // clang-format off
      case Kind::Conv2d:
      case Kind::DepthwiseConv2d:
      case Kind::ConvTranspose2d: return conv();
      case Kind::FullyConnected: return linear();
      case Kind::BatchMatrixMultiply: return matmul();
      case Kind::ScaledDotProductAttention: return attention();
      case Kind::Add: return arithmetic(Binary::add);
      case Kind::Subtract: return arithmetic(Binary::subtract);
      case Kind::Multiply: return arithmetic(Binary::multiply);
      case Kind::Div: return binary(Binary::divide, bounds_);
      case Kind::Minimum: return binary(Binary::minimum);
      case Kind::Maximum: return binary(Binary::maximum);
      case Kind::PReLU: return binary(Binary::prelu);
      case Kind::Abs: return unary(Unary::abs);
      case Kind::ApproxGelu: return unary(Unary::gelu_tanh);
      case Kind::Ceiling: return unary(Unary::ceil);
      case Kind::Cos: return unary(Unary::cos);
      case Kind::Exp: return unary(Unary::exp);
      case Kind::Floor: return unary(Unary::floor);
      case Kind::Gelu: return unary(Unary::gelu);
      case Kind::Hardswish: return unary(Unary::hardswish);
      case Kind::Log: return unary(Unary::log);
      case Kind::Negate: return unary(Unary::neg);
      case Kind::ReciprocalSquareRoot: return unary(Unary::rsqrt);
      case Kind::Sigmoid: return unary(Unary::sigmoid);
      case Kind::Sin: return unary(Unary::sin);
      case Kind::Square: return unary(Unary::square);
      case Kind::SquareRoot: return unary(Unary::sqrt);
      case Kind::Tanh: return unary(Unary::tanh);
      case Kind::ELU: return sloped(Unary::elu);
      case Kind::LeakyReLU: return sloped(Unary::leaky_relu);
      case Kind::Clamp: return clamp();
      case Kind::Softmax: return softmax();
      case Kind::Convert:
      case Kind::Copy: return convert();
      case Kind::AvgPooling2d: return average_pool();
      case Kind::MaxPooling2d: return max_pool();
      case Kind::ArgMaxPooling2d: return argmax_pool();
      case Kind::GlobalAvgPooling2d: return global_average();
      case Kind::StaticResizeBilinear2D: return resize();
      case Kind::StaticTranspose: return transpose();
      case Kind::StaticReshape: return reshape();
      case Kind::StaticSlice: return slice();
      case Kind::StaticConstantPad: return pad();
      case Kind::Concatenate2: return concat(2);
      case Kind::Concatenate3: return concat(3);
      case Kind::Concatenate4: return concat(4);
      case Kind::Concatenate5: return concat(5);
      case Kind::NONE: break;
        // clang-format on
    }
    fail(Code::unsupported, "this kind of node is not supported");
  }

 private:
  template <class Table>
  const Table& fields() const {
    return present<Table>(entry_.node(), "the node");
  }

  // The input and the weights of a conv or linear node. `order` brings the weights' outputs to the front.
  template <class Table>
  std::pair<Value, Layer> layer(const Table& node, const Shape& order) {
    const Value bias = node.bias() == no_value ? Value() : values_.plain(node.bias());
    std::optional<WeightCodes> weights = values_.weights(node.weights());
    if (!weights)
      return {values_.real(node.input()), {ops::transpose(values_.real(node.weights()), order), bias}};
    weights->codes = ops::transpose(signed_codes(weights->codes), order);
    const Value x = values_.held(node.input());
    if (!x.quant()) return {values_.real(node.input()), {dequantized(*weights), bias}};
    const TensorType result = values_.declared(node.output());
    return {x, {weights->codes, bias, weights->scales, result.dtype, result.quant}};
  }

  void conv() {
    const auto& node = fields<xnn::ConvNode>();
    auto attrs = windows_of<ConvAttrs>(node, bounds_);
    attrs.groups = node.groups();
    const bool depthwise = entry_.node_type() == Kind::DepthwiseConv2d;
    const auto [x, weights] = layer(node, depthwise ? Shape{3, 1, 2, 0} : Shape{0, 1, 2, 3});
    values_.define(node.output(),
                   entry_.node_type() == Kind::ConvTranspose2d
                       ? ops::conv_transpose(x, weights, attrs, node.extra_rows(), node.extra_columns())
                       : ops::conv(x, weights, attrs));
  }

  void linear() {
    const auto& node = fields<xnn::LinearNode>();
    const bool transposed = (node.flags() & transposed_flag) != 0;
    const std::optional<WeightCodes> codes =
        values_.dynamic_axes(node.input()) == 1 ? values_.weights(node.weights()) : std::nullopt;
    if (!codes || codes->codes.dtype() == DType::int16) {
      const auto [x, weights] = layer(node, transposed ? Shape{1, 0} : Shape{0, 1});
      return values_.define(node.output(), ops::linear(x, weights, bounds_));
    }
    const Value weights = transposed ? ops::transpose(signed_codes(codes->codes), {1, 0}) : codes->codes;
    require(weights.rank() == 2, "weights of shape {} are no matrix", weights.shape());
    Value scales = codes->scales;
    if (scales.rank() == 1) {
      scales = ops::broadcast_to(ops::reshape(scales, {scales.shape()[0], 1}), {weights.shape()[0], 1});
    }
    const Value bias = node.bias() == no_value ? Value() : values_.real(node.bias());
    values_.define(node.output(),
                   ops::dynamic_linear(values_.held(node.input()), weights, scales, bias, bounds_));
  }

  void matmul() {
    const auto& node = fields<xnn::BinaryNode>();
    const Value a = values_.real(node.a());
    values_.define(node.output(),
                   ops::matmul(a, values_.real(node.b()), (node.flags() & transposed_b_flag) != 0));
  }

  void attention() {
    const auto& node = fields<xnn::AttentionNode>();
    const Value scale = values_.real(node.scale());
    const Value query = ops::binary(Binary::multiply, values_.real(node.query()), scale);
    // Keys and values may have one head for all, and then lack that axis.
    const auto with_heads = [&](uint32_t id) {
      const Value x = values_.real(id);
      if (x.rank() != query.rank() - 1 || x.rank() < 2) return x;
      return ops::move_axis(ops::with_rank(x, query.rank()), 0, query.rank() - 3);
    };
    const Value keys = with_heads(node.keys());
    const lower::AttentionOptions options = {.mask = values_.real(node.mask()), .zero_masked_rows = false};
    values_.define(node.output(), lower::attention(query, keys, with_heads(node.values()), options).result);
  }

  void arithmetic(Binary kind) {
    const auto& node = fields<xnn::BinaryNode>();
    const Value a = values_.held(node.a());
    const Value b = values_.held(node.b());
    const Quant result = values_.declared(node.output()).quant;
    if (!a.quant() || !b.quant() || !result) return binary(kind, bounds_);
    values_.define(node.output(), ops::quantized_binary(a, b, result, {.kind = kind, .bounds = bounds_}));
  }

  void binary(Binary kind, const Bounds& bounds = {}) {
    const auto& node = fields<xnn::BinaryNode>();
    const Value a = values_.real(node.a());
    values_.define(node.output(), ops::binary(kind, a, values_.real(node.b()), bounds));
  }

  void unary(Unary kind) {
    const auto& node = fields<xnn::UnaryNode>();
    values_.define(node.output(), ops::unary(kind, values_.real(node.input())));
  }

  void sloped(Unary kind) {
    const auto& node = fields<xnn::SlopedNode>();
    values_.define(node.output(),
                   ops::unary(kind, values_.real(node.input()), node.slope(), kind == Unary::elu ? 1 : 0));
  }

  void clamp() {
    const auto& node = fields<xnn::UnaryNode>();
    const Value x = values_.held(node.input());
    const bool same_codes = x.quant() && x.quant() == values_.declared(node.output()).quant;
    values_.define(node.output(), same_codes ? ops::clamp_codes(x, bounds_)
                                             : ops::clamp(values_.real(node.input()), bounds_));
  }

  void softmax() {
    const auto& node = fields<xnn::UnaryNode>();
    const Value x = values_.real(node.input());
    values_.define(node.output(), ops::softmax(x, x.rank() - 1));
  }

  void convert() {
    const auto& node = fields<xnn::UnaryNode>();
    Value x = values_.held(node.input());
    const xnn::Datatype to = values_.datatype(node.output());
    if (to != values_.datatype(node.input()) && (to == xnn::Datatype::fp16 || to == xnn::Datatype::bf16)) {
      const DType half = to == xnn::Datatype::fp16 ? DType::float16 : DType::bfloat16;
      x = ops::cast(ops::cast(values_.real(node.input()), half), DType::float32);
    }
    values_.define(node.output(), x);
  }

  void average_pool() {
    const auto& node = fields<xnn::PoolNode>();
    values_.define(node.output(),
                   ops::avg_pool(values_.real(node.input()), windows_of<PoolAttrs>(node, bounds_)));
  }

  void max_pool() {
    const auto& node = fields<xnn::PoolNode>();
    values_.define(node.output(),
                   ops::max_pool(values_.held(node.input()), windows_of<PoolAttrs>(node, bounds_)));
  }

  // Windows do not overlap, and an index counts inside its window, column by column.
  void argmax_pool() {
    const auto& node = fields<xnn::ArgMaxPoolNode>();
    const PoolAttrs attrs = {.rows = {node.height(), node.height(), 1, node.pad_top(), node.pad_bottom()},
                             .columns = {node.width(), node.width(), 1, node.pad_left(), node.pad_right()}};
    const Value x = values_.real(node.input());
    values_.define(node.output(), ops::max_pool(x, attrs));
    const Value positions = ops::max_pool_indices(x, attrs);
    const auto in_window = [&](Binary part, const Window& window) {
      const Value place = ops::binary(part, positions, static_cast<double>(x.shape()[2]));
      return ops::binary(Binary::remainder,
                         ops::binary(Binary::add, place, static_cast<double>(window.pad_before)),
                         static_cast<double>(window.size));
    };
    const Value column_start =
        ops::binary(Binary::multiply, in_window(Binary::remainder, attrs.columns), node.height());
    values_.define(node.indices(),
                   ops::binary(Binary::add, column_start, in_window(Binary::divide, attrs.rows)));
  }

  void global_average() {
    const auto& node = fields<xnn::UnaryNode>();
    const Value x = values_.held(node.input());
    require(x.rank() >= 3, "the input has shape {}, and needs three dimensions", x.dims());
    const TensorType result = values_.declared(node.output());
    const int first = x.rank() - 3;
    Value mean = x.quant() && result.quant
                     ? ops::quantized_mean(x, first, first + 2, result.quant)
                     : ops::reduce(Reduce::mean, values_.real(node.input()), first, first + 2);
    // Old files keep the axes without the flag that says so.
    if (result.shape.rank() != x.rank()) {
      Dims shape(std::span(x.dims().begin(), static_cast<size_t>(first)));
      shape.push_back(x.dims().back());
      mean = ops::reshape(mean, shape);
    }
    values_.define(node.output(), mean);
  }

  void resize() {
    const auto& node = fields<xnn::ResizeNode>();
    ResizeAttrs attrs = {Interpolation::bilinear, Coordinates::half_pixel};
    if ((node.flags() & tensorflow_flag) != 0) attrs.coordinates = Coordinates::asymmetric;
    if ((node.flags() & align_corners_flag) != 0) attrs.coordinates = Coordinates::align_corners;
    values_.define(node.output(),
                   ops::resize(values_.held(node.input()), node.height(), node.width(), attrs));
  }

  void transpose() {
    const auto& node = fields<xnn::AxesNode>();
    values_.define(node.output(), ops::transpose(values_.held(node.input()), shape_of(node.axes())));
  }

  // A dimension of 0 takes what is left.
  void reshape() {
    const auto& node = fields<xnn::AxesNode>();
    const Value x = values_.held(node.input());
    Shape shape = shape_of(node.axes());
    std::ranges::replace(shape, 0, -1);
    values_.define(node.output(), ops::reshape(x, aten::inferred_shape(shape, x.dims())));
  }

  // A size of 0 takes the rest of the axis.
  void slice() {
    const auto& node = fields<xnn::SliceNode>();
    const Value x = values_.held(node.input());
    const Shape starts = shape_of(node.starts());
    Dims sizes = shape_of(node.sizes());
    for (int axis = 0; axis < sizes.rank(); ++axis) {
      if (sizes[axis] == 0) sizes[axis] = x.dims()[axis] - starts[axis];
    }
    values_.define(node.output(), ops::slice(x, starts, sizes));
  }

  void pad() {
    const auto& node = fields<xnn::PadNode>();
    values_.define(node.output(), ops::pad(values_.held(node.input()), shape_of(node.before()),
                                           shape_of(node.after()), node.value()));
  }

  void concat(size_t count) {
    const auto& node = fields<xnn::ConcatNode>();
    const uint32_t ids[] = {node.first(), node.second(), node.third(), node.fourth(), node.fifth()};
    std::vector<Value> parts;
    for (const uint32_t id : std::span(ids, count)) parts.push_back(values_.held(id));
    const int64_t axis = aten::wrap_axis(static_cast<int32_t>(node.axis()), parts[0].rank());
    values_.define(node.output(), ops::concat(parts, axis));
  }

  const xnn::NodeEntry& entry_;
  XnnpackValues& values_;
  Bounds bounds_;
};

}  // namespace

void add_xnnpack_node(const xnn::NodeEntry& entry, XnnpackValues& values) {
  values.graph().begin_layer(layer_stem(entry.node_type()), true);
  NodeTracer(entry, values).add();
}

}  // namespace sprat::pte
