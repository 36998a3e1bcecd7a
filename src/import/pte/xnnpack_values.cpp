#include "import/pte/xnnpack_values.h"

#include <bit>

#include "base/checked.h"
#include "import/pte/flatbuffer.h"
#include "ops/ops.h"

namespace sprat::pte {
namespace {

using xnn::Datatype;

// How a constant or an argument is stored.
DType stored_dtype(Datatype datatype) {
  switch (datatype) {
    case Datatype::fp32:
    case Datatype::qdint8:
      return DType::float32;
    case Datatype::fp16:
      return DType::float16;
    case Datatype::bf16:
      return DType::bfloat16;
    case Datatype::qint8:
    case Datatype::qcint8:
      return DType::int8;
    case Datatype::quint8:
      return DType::uint8;
    case Datatype::qint32:
    case Datatype::qcint32:
    case Datatype::plain_int32:
      return DType::int32;
    case Datatype::qcint4:
    case Datatype::qbint4:
      return DType::uint4;
    default:
      fail(Code::unsupported, "XNNPACK datatype {} is not supported", static_cast<int>(datatype));
  }
}

std::vector<float> floats_of(const flatbuffers::Vector<float>* stored) {
  return {Each(stored).begin(), Each(stored).end()};
}

}  // namespace

Value signed_codes(Value codes) {
  return codes.dtype() == DType::uint4 ? ops::binary(Binary::subtract, ops::cast(codes, DType::int8), 8)
                                       : codes;
}

TensorType XnnpackValues::declared(uint32_t id) const {
  const auto& [plain, quantized] = payload_.declaration(id);
  TensorType type = {stored_dtype(plain->datatype()), shape_of(plain->dims())};
  if (is_float(type.dtype)) type.dtype = DType::float32;
  if (plain->datatype() == Datatype::qint8 || plain->datatype() == Datatype::quint8) {
    const auto& parameters = present<xnn::PerTensor>(
        quantized == nullptr ? nullptr : quantized->parameters_as_PerTensor(), "a quantized value's scale");
    require(parameters.scale() > 0, "scale {} is not a positive number", parameters.scale());
    type.quant = {parameters.scale(), parameters.zero_point()};
  }
  return type;
}

int XnnpackValues::dynamic_axes(uint32_t id) const {
  const auto& [plain, quantized] = payload_.declaration(id);
  if (plain->dynamic_datatype() != Datatype::invalid) return 1;
  if (plain->datatype() != Datatype::qdint8) return 0;
  const auto& parameters = present<xnn::PerToken>(
      quantized == nullptr ? nullptr : quantized->parameters_as_PerToken(), "a dynamic value's row size");
  require(parameters.row_axes() > 0, "a dynamically quantized row has {} axes", parameters.row_axes());
  return parameters.row_axes();
}

void XnnpackValues::bind_argument(uint32_t id, Value argument) {
  const TensorType type = declared(id);
  require(argument.dtype() == stored_dtype(datatype(id)), "the XNNPACK payload takes {}, but is given {}",
          stored_dtype(datatype(id)), argument.dtype());
  // A scalar is declared with one dimension.
  values_[id] =
      ops::retag(ops::cast(ops::with_rank(argument, std::max(argument.rank(), 1)), type.dtype), type.quant);
}

void XnnpackValues::define(uint32_t id, Value value) {
  const TensorType type = declared(id);
  if (value.quant() && value.dtype() != type.dtype) value = ops::dequantize(value);
  if (type.quant && !value.quant()) value = ops::quantize(value, type.dtype, type.quant);
  if (type.quant && value.quant() != type.quant) value = ops::requantize(value, type.quant);
  values_[id] = value;
}

Value XnnpackValues::held(uint32_t id) {
  Value& value = values_[id];
  if (!value) value = constant(id);
  return value;
}

Value XnnpackValues::plain(uint32_t id) { return ops::retag(held(id), {}); }

Value XnnpackValues::real(uint32_t id) {
  const Value value = held(id);
  if (const int axes = dynamic_axes(id); axes != 0) {
    const int first = std::max(value.rank() - axes, 0);
    const Dims rows = {value.dims().product(0, first), value.dims().product(first, value.rank())};
    return ops::reshape(ops::dynamic_round(ops::reshape(value, rows)), value.dims());
  }
  if (value.quant()) return ops::dequantize(value);
  require(value.dtype() == DType::float32, "value {} is {}, where real numbers are needed", id,
          value.dtype());
  return value;
}

Value XnnpackValues::constant(uint32_t id) {
  const uint32_t index = payload_.declaration(id).plain->constant();
  require(index != 0, "value {} is read before anything writes it", id);
  const TensorType type = declared(id);
  const TensorType stored = {stored_dtype(datatype(id)), type.shape, type.quant};
  checked_elements(type.shape);
  if (stored.dtype == DType::uint4) return nibbles(type.shape, payload_.constant(index));
  const Value value =
      graph_.constant(stored, payload_.constant(index).slice(0, stored.bytes(), "a constant"));
  return is_float(stored.dtype) ? ops::cast(value, DType::float32) : value;
}

// Each row is padded to whole bytes.
Value XnnpackValues::nibbles(const Shape& shape, const Bytes& bytes) {
  require(shape.rank() == 2, "4-bit weights have shape {}, which is no matrix", shape);
  const TensorType padded = {DType::uint4, {shape[0], round_up(shape[1], 2)}};
  const Value codes = graph_.constant(padded, bytes.slice(0, padded.bytes(), "a constant"));
  return padded.shape == shape ? codes : ops::slice(signed_codes(codes), {0, 0}, shape);
}

std::optional<WeightCodes> XnnpackValues::weights(uint32_t id) {
  const Value codes = held(id);
  if (is_float(codes.dtype())) return {};
  if (const Quant quant = codes.quant()) {
    const Value scales = graph_.constant<float>({1}, {quant.scale});
    if (codes.dtype() == DType::int8 && quant.zero_point == 0) return WeightCodes{plain(id), scales};
    return WeightCodes{ops::binary(Binary::subtract, ops::cast(plain(id), DType::int16), quant.zero_point),
                       scales};
  }
  const auto& quantized =
      present<xnn::QuantizedValue>(payload_.declaration(id).quantized, "the weights' scale");
  if (const xnn::PerGroup* groups = quantized.parameters_as_PerGroup()) {
    return WeightCodes{codes, group_scales(*groups, codes.shape())};
  }
  return WeightCodes{codes, channel_scales(present<xnn::PerChannel>(quantized.parameters_as_PerChannel(),
                                                                    "the weights' scale"))};
}

Value XnnpackValues::channel_scales(const xnn::PerChannel& parameters) {
  if (parameters.scale_constant() == 0) {
    const std::vector<float> scales = floats_of(parameters.scales());
    return graph_.constant({std::ssize(scales)}, scales);
  }
  const TensorType type = {DType::float32, {parameters.scale_count()}};
  return graph_.constant(type,
                         payload_.constant(parameters.scale_constant()).slice(0, type.bytes(), "the scales"));
}

Value XnnpackValues::group_scales(const xnn::PerGroup& parameters, const Shape& weights) {
  require(weights.rank() == 2 && parameters.group_size() > 0 && weights[1] % parameters.group_size() == 0,
          "groups of {} do not divide weights of shape {}", parameters.group_size(), weights);
  const TensorType type = {DType::bfloat16, {weights[0], weights[1] / parameters.group_size()}};
  if (parameters.scale_constant() != 0) {
    const Bytes bytes = payload_.constant(parameters.scale_constant()).slice(0, type.bytes(), "the scales");
    return ops::cast(graph_.constant(type, bytes), DType::float32);
  }
  // Older files hold float32, which ExecuTorch nudges up and then cuts to bfloat16.
  std::vector<float> scales = floats_of(parameters.scales());
  for (float& scale : scales)
    scale = std::bit_cast<float>(std::bit_cast<uint32_t>(scale * 1.00389105F) & 0xffff0000U);
  return graph_.constant(type.shape, scales);
}

}  // namespace sprat::pte
