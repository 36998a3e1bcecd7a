#include "ops/codes.h"

#include <numeric>

#include "base/failure.h"
#include "ops/elements.h"
#include "ops/layout.h"
#include "ops/quantize.h"

namespace sprat {
namespace {

// The arithmetic of one `quantized_binary` node.
class CodeArithmetic {
 public:
  explicit CodeArithmetic(const Call& call)
      : attrs_(call.attrs<QuantizedBinaryAttrs>()),
        a_(call.in[0].quant),
        b_(call.in[1].quant),
        result_(call.out.quant),
        range_(code_bounds(attrs_.bounds, call.out)) {
    if (attrs_.rounding == Rounding::half_even && attrs_.kind != Binary::multiply) {
      add_ = quantized_add_params(a_, b_, result_, attrs_.kind == Binary::subtract);
    }
  }

  int64_t operator()(int32_t a, int32_t b) const {
    if (attrs_.rounding == Rounding::q31) return finish(in_q31(a - a_.zero_point, b - b_.zero_point));
    if (attrs_.kind != Binary::multiply) {
      return finish((int64_t{add_.bias} + int64_t{a} * add_.a_multiplier + int64_t{b} * add_.b_multiplier) >>
                    add_.shift);
    }
    const auto product = static_cast<float>((a - a_.zero_point) * (b - b_.zero_point));
    return to_code(product * quantized_multiply_scale(a_, b_, result_), result_.zero_point, range_);
  }

 private:
  int64_t finish(int64_t steps) const {
    return std::clamp<int64_t>(steps + result_.zero_point, range_.min, range_.max);
  }

  int32_t in_q31(int32_t a, int32_t b) const {
    const auto scale = [](int64_t value, Q31 factor) {
      return scale_q31(static_cast<int32_t>(value), factor.multiplier, factor.shift);
    };
    if (attrs_.kind == Binary::multiply) return scale(int64_t{a} * b, attrs_.result);
    const int64_t left = scale(a << 20, attrs_.a);
    const int64_t right = scale(b << 20, attrs_.b);
    return scale(attrs_.kind == Binary::add ? left + right : left - right, attrs_.result);
  }

  QuantizedBinaryAttrs attrs_;
  Quant a_;
  Quant b_;
  Quant result_;
  CodeRange range_;
  AddParams add_ = {};
};

Status run_quantized_binary(const Call& call) {
  const CodeArithmetic arithmetic(call);
  int64_t a[block_size];
  int64_t b[block_size];
  Runs runs(call.out.shape, {broadcast_strides(call.in[0].shape), broadcast_strides(call.in[1].shape)},
            block_size);
  while (runs.next()) {
    load(call.in[0], runs.offset(0), runs.stride(0), runs.size(), a);
    load(call.in[1], runs.offset(1), runs.stride(1), runs.size(), b);
    for (int64_t i = 0; i < runs.size(); ++i) {
      a[i] = arithmetic(static_cast<int32_t>(a[i]), static_cast<int32_t>(b[i]));
    }
    store(call.out, runs.position(), 1, runs.size(), a);
  }
  return Status::ok;
}

template <class Entry>
Status look_up(const Call& call) {
  const auto* codes = call.in[0].as<uint8_t>();
  std::transform(codes, codes + call.out.elements(), call.out.as<Entry>(),
                 [entries = call.in[1].as<Entry>()](uint8_t code) { return entries[code]; });
  return Status::ok;
}

Status run_table(const Call& call) {
  return call.out.dtype == DType::float32 ? look_up<float>(call) : look_up<uint8_t>(call);
}

Status run_flip_sign(const Call& call) {
  const auto* codes = call.in[0].as<uint8_t>();
  std::transform(codes, codes + call.out.elements(), call.out.as<uint8_t>(),
                 [](uint8_t code) { return static_cast<uint8_t>(code ^ 0x80); });
  return Status::ok;
}

std::string describe_quantized_binary(const Node& node) {
  const auto& attrs = node.attrs<QuantizedBinaryAttrs>();
  return name_of(attrs.kind) + to_string(attrs.bounds) + (attrs.rounding == Rounding::q31 ? " q31" : "");
}

void require_codes(const char* what, Value x) {
  require(holds_codes(x), "{} needs 8-bit codes with a scale, not plain {}", what, x.dtype());
}

// A table from x's codes to codes of the same dtype. `rule` gives each before it is clamped to `range`.
template <class Rule>
Value tabulate(Value x, const Quant& result, CodeRange range, const Rule& rule) {
  const Buffer entries(256);
  for (int code = code_range(x.dtype()).min; code <= code_range(x.dtype()).max; ++code) {
    entries.as<uint8_t>()[code & 255] =
        static_cast<uint8_t>(Clamp<int64_t>(range.min, range.max)(rule(code)));
  }
  return ops::table(x, x.graph().constant({x.dtype(), {256}, result}, entries));
}

}  // namespace

bool can_add_codes(const Quant& a, const Quant& b, const Quant& result) {
  const float ratio = std::max(a.scale, b.scale) / result.scale;
  return ratio >= 0x1p-10F && ratio < 0x1p8F;
}

AddParams quantized_add_params(const Quant& a, const Quant& b, const Quant& result, bool subtract) {
  const float a_ratio = a.scale / result.scale;
  const float b_ratio = b.scale / result.scale;
  const int32_t shift = 20 - std::ilogb(std::max(a_ratio, b_ratio));
  const auto a_multiplier = static_cast<int32_t>(std::rint(std::ldexp(a_ratio, shift)));
  const auto b_multiplier = static_cast<int32_t>(std::rint(std::ldexp(subtract ? -b_ratio : b_ratio, shift)));
  return {a_multiplier, b_multiplier,
          (1 << (shift - 1)) - a_multiplier * a.zero_point - b_multiplier * b.zero_point, shift};
}

OpenType flipped(const OpenType& type) {
  const bool to_unsigned = type.dtype == DType::int8;
  OpenType result{to_unsigned ? DType::uint8 : DType::int8, type.shape, type.quant};
  if (type.quant) result.quant.zero_point += to_unsigned ? 128 : -128;
  return result;
}

namespace ops {

constinit const Op quantized_binary_op{
    .name = "quantized_binary", .reference = run_quantized_binary, .describe = describe_quantized_binary};
constinit const Op table_op{.name = "table", .reference = run_table};
constinit const Op flip_sign_op{.name = "flip_sign", .reference = run_flip_sign};

Value quantized_binary(Value a, Value b, const Quant& result, const QuantizedBinaryAttrs& attrs) {
  const char* name = name_of(attrs.kind);
  require(attrs.kind <= Binary::multiply, "{} has no form for codes", name);
  require_codes(name, a);
  require_codes(name, b);
  require_same_dtype(name, a, b);
  require_bounds(attrs.bounds);
  require(bool{result}, "the result of {} on codes needs a scale", name);
  const Dims shape = broadcast_shapes(a.dims(), b.dims());
  if (attrs.rounding == Rounding::half_even && attrs.kind != Binary::multiply &&
      !can_add_codes(a.quant(), b.quant(), result)) {
    return quantize(binary(attrs.kind, dequantize(a), dequantize(b), attrs.bounds), a.dtype(), result);
  }
  return a.graph().add(quantized_binary_op, {with_rank(a, shape.rank()), with_rank(b, shape.rank())},
                       {a.dtype(), shape, result}, attrs);
}

Value table(Value x, Value entries) {
  require(is_8_bit(x.dtype()), "a table is indexed by 8-bit codes, not {}", x.dtype());
  require(entries.is_constant() && entries.dims() == Dims{256} &&
              (is_8_bit(entries.dtype()) || entries.dtype() == DType::float32),
          "a table is a constant of 256 bytes or floats, not {} of shape {}", entries.dtype(),
          entries.dims());
  return x.graph().add(table_op, {x, entries}, entries.open_type().with_shape(x.dims()));
}

Value every_code(Value like) {
  const Buffer bytes(256);
  std::iota(bytes.as<uint8_t>(), bytes.as<uint8_t>() + bytes.size(), uint8_t{0});
  return like.graph().constant({like.dtype(), {256}, like.quant()}, bytes);
}

Value requantize(Value x, const Quant& result) {
  require_codes("requantize", x);
  require(bool{result}, "the result of requantize needs a scale");
  const Quant from = x.quant();
  if (from == result) return x;
  const int64_t multiplier = saturate<int32_t>(std::rint(256.0F * (from.scale / result.scale)));
  return tabulate(x, result, code_range(x.dtype()), [&](int code) {
    return (((code - from.zero_point) * multiplier + 128) >> 8) + result.zero_point;
  });
}

Value clamp_codes(Value x, const Bounds& bounds) {
  require_codes("clamp", x);
  const CodeRange range = code_bounds(bounds, {x.dtype(), {}, x.quant()});
  if (range.max - range.min == 255) return x;
  return tabulate(x, x.quant(), range, [](int code) { return code; });
}

Value flip_sign(Value x) {
  require(is_8_bit(x.dtype()), "only 8-bit integers can change sign, not {}", x.dtype());
  return x.is(flip_sign_op) ? x.input(0) : x.graph().add(flip_sign_op, {x}, flipped(x.open_type()));
}

}  // namespace ops
}  // namespace sprat
