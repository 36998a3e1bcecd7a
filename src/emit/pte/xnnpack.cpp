#include "emit/pte/xnnpack.h"

#include <map>

#include "emit/legalize/legalize.h"
#include "emit/pte/program.h"
#include "emit/resized_axis.h"
#include "xnnpack_generated.h"

namespace sprat::emit::pte {
namespace {

namespace xnn = sprat::pte::xnn;
using flatbuffers::Offset;
using xnn::Datatype;
using xnn::Kind;

constexpr int most_axes = 6;
constexpr uint32_t no_id = UINT32_MAX;

uint32_t u32(int64_t number) { return static_cast<uint32_t>(number); }

Kind unary_kind(const UnaryAttrs& attrs) {
  constexpr std::pair<Unary, Kind> kinds[] = {{Unary::clamp, Kind::Clamp},
                                              {Unary::abs, Kind::Abs},
                                              {Unary::neg, Kind::Negate},
                                              {Unary::square, Kind::Square},
                                              {Unary::ceil, Kind::Ceiling},
                                              {Unary::floor, Kind::Floor},
                                              {Unary::sigmoid, Kind::Sigmoid},
                                              {Unary::tanh, Kind::Tanh},
                                              {Unary::hardswish, Kind::Hardswish},
                                              {Unary::gelu, Kind::Gelu},
                                              {Unary::leaky_relu, Kind::LeakyReLU},
                                              {Unary::elu, Kind::ELU},
                                              {Unary::sqrt, Kind::SquareRoot},
                                              {Unary::rsqrt, Kind::ReciprocalSquareRoot},
                                              {Unary::exp, Kind::Exp}};
  const auto* found = std::ranges::find(kinds, attrs.kind, &std::pair<Unary, Kind>::first);
  if (found == std::end(kinds)) return Kind::NONE;
  if (attrs.kind == Unary::clamp && !(attrs.alpha.f32() < attrs.beta.f32())) return Kind::NONE;
  if (attrs.kind == Unary::elu &&
      (attrs.beta != 1 || !(attrs.alpha > 0) || !std::isnormal(attrs.alpha.f32())))
    return Kind::NONE;
  return attrs.kind == Unary::leaky_relu && !std::isfinite(attrs.alpha.f32()) ? Kind::NONE : found->second;
}

Kind binary_kind(Value node) {
  const Binary kind = node.attrs<BinaryAttrs>().kind;
  if (kind <= Binary::multiply)
    return kind == Binary::add ? Kind::Add : kind == Binary::subtract ? Kind::Subtract : Kind::Multiply;
  if (kind == Binary::divide) return Kind::Div;
  if (node.quant() || !bounds_of(node).unbounded()) return Kind::NONE;
  return kind == Binary::minimum ? Kind::Minimum : kind == Binary::maximum ? Kind::Maximum : Kind::NONE;
}

bool takes_pool(Value node) {
  const auto& attrs = node.attrs<PoolAttrs>();
  const bool is_average = node.is(ops::avg_pool_op);
  const auto takes = [&](const Window& window) {
    const int64_t padding = std::max(window.pad_before, window.pad_after);
    if (window.stride > window.size || padding >= window.size) return false;
    return is_average ? window.dilation == 1 && (padding == 0 || attrs.count_padding == 0)
                      : window.dilation == 1 || padding == 0;
  };
  if (is_average && (node.quant() || attrs.ceil_mode != 0 || attrs.divisor != 0)) return false;
  return attrs.rows.size * attrs.columns.size > 1 && takes(attrs.rows) && takes(attrs.columns);
}

// Each open axis must be taken whole.
bool takes_slice(Value node) {
  for (int axis = 0; axis < node.rank(); ++axis) {
    if (!is_fixed(node.dims()[axis]) && !same(node.dims()[axis], node.input(0).dims()[axis])) return false;
  }
  return is_fixed(ops::starts_of(node));
}

bool takes_resize(Value node) {
  const auto takes = [](const ResizedAxis& axis) {
    return is_fixed(axis.to) && axis.steps_by_ratio_of_sizes();
  };
  return !passes::only_moves_elements(node) && takes({node, 1}) && takes({node, 2});
}

bool takes_operator(Value node) {
  const Value x = node.input(0);
  if (passes::is_layer(node) || node.is(ops::dynamic_linear_op)) {
    return node->inputs.size() <= 4 &&
           std::ranges::all_of(std::span(node->inputs).subspan(1), &Value::is_constant) &&
           !node.input(1).is_empty();
  }
  if (node.is(ops::unary_op)) return unary_kind(node.attrs<UnaryAttrs>()) != Kind::NONE;
  if (node.is(ops::binary_op)) return binary_kind(node) != Kind::NONE;
  if (node.is(ops::max_pool_op) || node.is(ops::avg_pool_op)) return takes_pool(node);
  if (node.is(ops::matmul_op)) return node.rank() >= 3;
  if (node.is(ops::softmax_op))
    return node.attrs<SoftmaxAttrs>().log == 0 && node.attrs<SoftmaxAttrs>().zero_masked_rows == 0;
  if (node.is(ops::reduce_op)) {
    const auto& attrs = node.attrs<ReduceAttrs>();
    return attrs.kind == Reduce::mean && x.rank() == 4 && attrs.first == 1 && attrs.last == 3;
  }
  if (node.is(ops::view_op))
    return x.quant() == node.quant() &&
           std::ranges::count_if(node.dims(), [](Dim size) { return !is_fixed(size); }) <= 1;
  if (node.is(ops::slice_op)) return takes_slice(node);
  if (node.is(ops::pad_op))
    return is_fixed(ops::padding_of(node).before) && is_fixed(passes::pad_after(node));
  if (node.is(ops::resize_op)) return takes_resize(node);
  return node.is(ops::transpose_op) || (node.is(ops::concat_op) && node->inputs.size() <= 4);
}

std::vector<uint32_t> unsigned_list(const Shape& numbers) { return {numbers.begin(), numbers.end()}; }

class PayloadWriter {
 public:
  PayloadWriter(const Partition& partition, const UpperBounds& bounds) : bounds_(bounds) {
    constexpr uint32_t input_flag = 1;
    constexpr uint32_t output_flag = 2;
    places_.push_back(xnn::CreateConstantPlace(out_));
    for (const Value input : partition.inputs) input_ids_.push_back(declare(input, input_flag));
    for (const Value output : partition.outputs) output_ids_.push_back(declare(output, output_flag));
    for (const Value node : partition.nodes) add(node);
  }

  std::string bytes() {
    const auto arguments = static_cast<uint32_t>(input_ids_.size() + output_ids_.size());
    out_.Finish(xnn::CreateSubgraphDirect(out_, "0", &nodes_, &values_, arguments, &input_ids_, &output_ids_,
                                          nullptr, &places_),
                "XN01");
    constexpr uint16_t header_size = 30;
    constexpr uint32_t tables_offset = 32;
    const auto tables_size = static_cast<uint32_t>(out_.GetSize());
    std::string payload("\0\0\0\0XH00", 8);
    append_number(payload, header_size);
    for (const uint32_t number : {tables_offset, tables_size, (tables_offset + tables_size + 15) / 16 * 16})
      append_number(payload, number);
    append_number(payload, uint64_t{constants_.size()});
    payload.resize(tables_offset);
    payload.append(reinterpret_cast<const char*>(out_.GetBufferPointer()), tables_size);
    align(payload, 16);
    return payload + constants_;
  }

 private:
  struct Parameters {
    xnn::Parameters kind = xnn::Parameters::NONE;
    Offset<void> table;
  };

  // The arguments come first, so each one's id is its position.
  uint32_t add_value(Datatype datatype, const Shape& shape, Parameters parameters, uint32_t constant = 0,
                     uint32_t flags = 0) {
    const auto id = static_cast<uint32_t>(values_.size());
    const std::vector<uint32_t> dims = unsigned_list(shape);
    const auto plain = xnn::CreatePlainValueDirect(out_, datatype, u32(shape.rank()), &dims, constant,
                                                   flags != 0 ? id : no_id, flags, id);
    values_.push_back(
        parameters.kind == xnn::Parameters::NONE
            ? xnn::CreateValueEntry(out_, xnn::AnyValue::PlainValue, plain.Union())
            : xnn::CreateValueEntry(
                  out_, xnn::AnyValue::QuantizedValue,
                  xnn::CreateQuantizedValue(out_, plain, parameters.kind, parameters.table).Union()));
    return id;
  }

  uint32_t declare(Value value, uint32_t flags = 0) {
    const Quant quant = value.quant();
    Parameters parameters;
    if (quant)
      parameters = {xnn::Parameters::PerTensor,
                    xnn::CreatePerTensor(out_, quant.scale, quant.zero_point).Union()};
    const Datatype datatype = !quant                         ? Datatype::fp32
                              : value.dtype() == DType::int8 ? Datatype::qint8
                                                             : Datatype::quint8;
    return ids_[value->id] = add_value(datatype, bounds_(value.dims()), parameters, 0, flags);
  }

  uint32_t id(Value value) { return ids_.contains(value->id) ? ids_[value->id] : declare(value); }

  // Equal constants are stored once.
  uint32_t stored(Value constant) {
    uint32_t& index = indices_[constant->fingerprint];
    if (index != 0) return index;
    const Bytes bytes = evaluate(constant);
    places_.push_back(xnn::CreateConstantPlace(out_, constants_.size(), bytes.size()));
    constants_ += bytes.text();
    align(constants_, 16);
    return index = static_cast<uint32_t>(places_.size() - 1);
  }

  uint32_t floats(Value constant) {
    return add_value(Datatype::fp32, constant.shape(), {}, stored(constant));
  }

  uint32_t by_channel(Datatype datatype, Value codes, Value scales, int32_t axis) {
    const std::vector<float> none;
    const auto table =
        xnn::CreatePerChannelDirect(out_, &none, axis, stored(scales), u32(scales.type().elements()));
    return add_value(datatype, codes.shape(), {xnn::Parameters::PerChannel, table.Union()}, stored(codes));
  }

  uint32_t by_groups(Value codes, Value scales) {
    const std::vector<float> none;
    const auto size = static_cast<int32_t>(codes.shape()[1] / scales.shape()[1]);
    const auto table = xnn::CreatePerGroupDirect(
        out_, &none, 0, size, stored(ops::cast(scales, DType::bfloat16)), u32(scales.type().elements()));
    return add_value(Datatype::qbint4, codes.shape(), {xnn::Parameters::PerGroup, table.Union()},
                     stored(codes));
  }

  // The layer's weights, as `arranged` with the outputs along `axis`, and its bias.
  std::pair<uint32_t, uint32_t> weights_and_bias(Value node, Value arranged, int32_t axis) {
    if (node->inputs.size() == 3) return {floats(arranged), floats(node.input(2))};
    const Value scales = node.input(3);
    const uint32_t weights =
        scales.rank() == 2 && scales.shape()[1] > 1
            ? by_groups(arranged, scales)
            : by_channel(arranged.dtype() == DType::uint4 ? Datatype::qcint4 : Datatype::qcint8, arranged,
                         scales, axis);
    if (!node.quant()) return {weights, floats(node.input(2))};
    return {weights, by_channel(Datatype::qcint32, node.input(2),
                                ops::binary(Binary::multiply, scales, node.input(0).quant().scale), 0)};
  }

  template <class Table>
  void add_node(Kind kind, Offset<Table> table, const Bounds& bounds = {}) {
    Offset<xnn::OutputRange> range;
    if (!bounds.unbounded()) range = xnn::CreateOutputRange(out_, bounds.min.f32(), bounds.max.f32());
    nodes_.push_back(xnn::CreateNodeEntry(out_, kind, table.Union(), range));
  }

  void add_conv(Value node, uint32_t x, uint32_t y) {
    const auto& [rows, columns, groups, bounds, rounding] = node.attrs<ConvAttrs>();
    const bool depthwise = is_depthwise(node);
    const Shape& filters = node.input(1).shape();
    const auto [weights, bias] = weights_and_bias(
        node, depthwise ? ops::transpose(node.input(1), {3, 1, 2, 0}) : node.input(1), depthwise ? 3 : 0);
    add_node(
        depthwise ? Kind::DepthwiseConv2d : Kind::Conv2d,
        xnn::CreateConvNode(out_, u32(rows.pad_before), u32(columns.pad_after), u32(rows.pad_after),
                            u32(columns.pad_before), u32(rows.size), u32(columns.size), u32(rows.stride),
                            u32(columns.stride), u32(rows.dilation), u32(columns.dilation), u32(filters[3]),
                            u32(filters[0] / groups), u32(groups), 0, 0, x, weights, bias, y),
        bounds);
  }

  void add_linear(Value node, uint32_t x, uint32_t y) {
    if (node.is(ops::dynamic_linear_op)) {
      const auto [place, is_new] = dynamic_codes_.try_emplace(x);
      if (is_new) {
        place->second = add_value(Datatype::qdint8, bounds_(node.input(0).dims()),
                                  {xnn::Parameters::PerToken, xnn::CreatePerToken(out_, 1).Union()});
        add_node(Kind::Convert, xnn::CreateUnaryNode(out_, x, place->second));
      }
      x = place->second;
    }
    const auto [weights, bias] = weights_and_bias(node, node.input(1), 0);
    add_node(Kind::FullyConnected, xnn::CreateLinearNode(out_, x, weights, bias, y), bounds_of(node));
  }

  void add_pool(Value node, uint32_t x, uint32_t y) {
    const auto& attrs = node.attrs<PoolAttrs>();
    const Window& rows = attrs.rows;
    const Window& columns = attrs.columns;
    add_node(node.is(ops::max_pool_op) ? Kind::MaxPooling2d : Kind::AvgPooling2d,
             xnn::CreatePoolNode(out_, u32(rows.pad_before), u32(columns.pad_after), u32(rows.pad_after),
                                 u32(columns.pad_before), u32(rows.size), u32(columns.size), u32(rows.stride),
                                 u32(columns.stride), u32(rows.dilation), u32(columns.dilation), x, y),
             attrs.bounds);
  }

  void add_unary(const UnaryAttrs& attrs, uint32_t x, uint32_t y) {
    const Kind kind = unary_kind(attrs);
    if (kind == Kind::LeakyReLU || kind == Kind::ELU)
      return add_node(kind, xnn::CreateSlopedNode(out_, attrs.alpha.f32(), x, y));
    add_node(kind, xnn::CreateUnaryNode(out_, x, y),
             kind == Kind::Clamp ? Bounds{attrs.alpha, attrs.beta} : Bounds());
  }

  // In a reshape and a slice, 0 stands for the size that is open.
  void add_move(Value node, uint32_t x, uint32_t y) {
    const uint32_t rank = u32(node.rank());
    std::vector<uint32_t> sizes;
    for (const Dim size : node.dims()) sizes.push_back(is_fixed(size) ? u32(size.hint()) : 0);
    if (node.is(ops::view_op))
      return add_node(Kind::StaticReshape, xnn::CreateAxesNodeDirect(out_, rank, &sizes, x, y));
    if (node.is(ops::transpose_op)) {
      const std::vector<uint32_t> order = unsigned_list(node.attrs<TransposeAttrs>().order);
      return add_node(Kind::StaticTranspose, xnn::CreateAxesNodeDirect(out_, rank, &order, x, y));
    }
    if (node.is(ops::slice_op)) {
      const std::vector<uint32_t> starts = unsigned_list(ops::starts_of(node).hint());
      return add_node(Kind::StaticSlice, xnn::CreateSliceNodeDirect(out_, rank, &starts, &sizes, x, y));
    }
    if (node.is(ops::pad_op)) {
      const std::vector<uint32_t> before = unsigned_list(ops::padding_of(node).before.hint());
      const std::vector<uint32_t> after = unsigned_list(passes::pad_after(node).hint());
      const Quant quant = node.quant() ? node.quant() : Quant{1, 0};
      const auto value = static_cast<float>((passes::pad_value(node) - quant.zero_point) * quant.scale);
      return add_node(Kind::StaticConstantPad, xnn::CreatePadNodeDirect(out_, &before, &after, value, x, y));
    }
    uint32_t parts[] = {no_id, no_id, no_id, no_id};
    for (size_t i = 0; i < node->inputs.size(); ++i) parts[i] = id(node.input(i));
    constexpr Kind kinds[] = {Kind::Concatenate2, Kind::Concatenate3, Kind::Concatenate4};
    add_node(kinds[node->inputs.size() - 2],
             xnn::CreateConcatNode(out_, u32(node.attrs<ConcatAttrs>().axis), parts[0], parts[1], parts[2],
                                   parts[3], y, no_id));
  }

  void add(Value node) {
    const uint32_t x = id(node.input(0));
    const uint32_t y = id(node);
    if (node.is(ops::conv_op)) return add_conv(node, x, y);
    if (node.is(ops::linear_op) || node.is(ops::dynamic_linear_op)) return add_linear(node, x, y);
    if (node.is(ops::max_pool_op) || node.is(ops::avg_pool_op)) return add_pool(node, x, y);
    if (node.is(ops::unary_op)) return add_unary(node.attrs<UnaryAttrs>(), x, y);
    if (node.is(ops::binary_op))
      return add_node(binary_kind(node), xnn::CreateBinaryNode(out_, x, id(node.input(1)), y),
                      bounds_of(node));
    if (node.is(ops::matmul_op)) {
      const auto transposed = static_cast<uint32_t>(node.attrs<MatmulAttrs>().transposed_b != 0);
      return add_node(Kind::BatchMatrixMultiply,
                      xnn::CreateBinaryNode(out_, x, id(node.input(1)), y, transposed));
    }
    if (node.is(ops::softmax_op)) return add_node(Kind::Softmax, xnn::CreateUnaryNode(out_, x, y));
    if (node.is(ops::quantize_op) || node.is(ops::dequantize_op))
      return add_node(Kind::Convert, xnn::CreateUnaryNode(out_, x, y));
    constexpr uint32_t keeps_axes = 0x40;
    if (node.is(ops::reduce_op))
      return add_node(Kind::GlobalAvgPooling2d, xnn::CreateUnaryNode(out_, x, y, keeps_axes));
    if (!node.is(ops::resize_op)) return add_move(node, x, y);
    const Coordinates rule = node.attrs<ResizeAttrs>().coordinates;
    const uint32_t flags = rule == Coordinates::align_corners ? 0x8
                           : rule == Coordinates::asymmetric  ? 0x4
                                                              : 0;
    add_node(Kind::StaticResizeBilinear2D, xnn::CreateResizeNode(out_, u32(node.dims()[1].hint()),
                                                                 u32(node.dims()[2].hint()), x, y, flags));
  }

  const UpperBounds& bounds_;
  flatbuffers::FlatBufferBuilder out_;
  std::vector<Offset<xnn::NodeEntry>> nodes_;
  std::vector<Offset<xnn::ValueEntry>> values_;
  std::vector<Offset<xnn::ConstantPlace>> places_;  // The first is a dummy.
  std::vector<uint32_t> input_ids_;
  std::vector<uint32_t> output_ids_;
  std::string constants_;
  std::map<size_t, uint32_t> ids_;
  std::map<Fingerprint, uint32_t> indices_;
  std::map<uint32_t, uint32_t> dynamic_codes_;
};

}  // namespace

std::span<const Value> run_time_operands(Value node) {
  const std::span<const Value> all(node->inputs);
  return passes::is_layer(node) || node.is(ops::dynamic_linear_op) ? all.first(1) : all;
}

bool xnnpack_takes(Value node) {
  const auto fits = [](Value x) { return x.rank() >= 1 && x.rank() <= most_axes && x->type.elements() > 0; };
  if (node->inputs.empty() || !fits(node) || !std::ranges::all_of(run_time_operands(node), fits))
    return false;
  const Value x = node.input(0);
  if (node.is(ops::dequantize_op)) return holds_codes(x);
  if (node.is(ops::quantize_op)) {
    const auto& attrs = node.attrs<QuantizeAttrs>();
    const CodeRange range = code_range(node.dtype());
    return holds_codes(node) && !x.quant() && attrs.min == range.min && attrs.max == range.max;
  }
  const auto is_like_result = [&](Value each) {
    return each.dtype() == node.dtype() && bool{each.quant()} == bool{node.quant()};
  };
  if (node.dtype() != (node.quant() ? DType::int8 : DType::float32) ||
      !std::ranges::all_of(run_time_operands(node), is_like_result))
    return false;
  const Bounds bounds = bounds_of(node);
  return bounds.min.f32() < bounds.max.f32() && takes_operator(node);
}

std::string xnnpack_payload(const Partition& partition, const UpperBounds& bounds) {
  return PayloadWriter(partition, bounds).bytes();
}

}  // namespace sprat::emit::pte
