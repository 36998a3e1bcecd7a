#include "ops/quantize.h"

#include "base/failure.h"
#include "ops/elements.h"
#include "ops/elementwise.h"
#include "ops/fake_quantize.h"
#include "ops/layout.h"

namespace sprat {
namespace {

int64_t encode(const QuantizeAttrs& attrs, double real, float scale, int64_t zero_point) {
  const auto x = static_cast<float>(real);
  const float steps = attrs.scaling == Scaling::reciprocal ? x * (1.0F / scale) : x / scale;
  return to_code(attrs.scaling == Scaling::divide_away ? std::round(steps) : steps, zero_point,
                 {static_cast<int32_t>(attrs.min), static_cast<int32_t>(attrs.max)});
}

double decode(int64_t code, float scale, int64_t zero_point) {
  return static_cast<float>(code - zero_point) * scale;
}

// Yields the scale and zero point of each element of x in turn.
class BlockCursor {
 public:
  explicit BlockCursor(std::span<const TensorView> operands)
      : shape_(operands[0].shape),
        blocks_(operands[1].shape),
        scales_(operands[1].as<float>()),
        zero_points_(operands.size() > 2 ? operands[2].as<int32_t>() : nullptr),
        axis_(shape_.rank() - 1) {
    while (axis_ >= 0 && blocks_[axis_] == 1) --axis_;
    run_ = axis_ < 0 ? shape_.elements() : shape_.product(axis_, shape_.rank()) / blocks_[axis_];
  }

  Quant next() {
    if (left_in_run_ == 0) start_run();
    --left_in_run_;
    return {scales_[pair_], zero_points_ != nullptr ? zero_points_[pair_] : 0};
  }

 private:
  void start_run() {
    left_in_run_ = run_;
    if (axis_ < 0) return;
    if (++pair_ < end_of_row_) return;
    pair_ = 0;
    int64_t rest = row_++;
    for (int axis = axis_ - 1; axis >= 0; --axis) {
      pair_ += rest % shape_[axis] / (shape_[axis] / blocks_[axis]) * blocks_.product(axis + 1, axis_ + 1);
      rest /= shape_[axis];
    }
    end_of_row_ = pair_ + blocks_[axis_];
  }

  Shape shape_;
  Shape blocks_;
  const float* scales_;
  const int32_t* zero_points_;
  int axis_;         // The last one with several blocks. A row is everything from it on.
  int64_t run_ = 0;  // Adjacent elements that share a pair.
  int64_t left_in_run_ = 0;
  int64_t row_ = 0;
  int64_t pair_ = 0;
  int64_t end_of_row_ = 0;
};

Status run_quantize(const Call& call) {
  const auto& attrs = call.attrs<QuantizeAttrs>();
  const Quant quant = call.out.quant;
  map_elements<double, int64_t>(call.in[0], call.out, 0, call.out.elements(), [&](int64_t, double x) {
    return encode(attrs, x, quant.scale, quant.zero_point);
  });
  return Status::ok;
}

Status run_dequantize(const Call& call) {
  const Quant quant = call.in[0].quant;
  map_elements<int64_t, double>(call.in[0], call.out, 0, call.out.elements(), [&](int64_t, int64_t code) {
    return decode(code, quant.scale, quant.zero_point);
  });
  return Status::ok;
}

Status run_fake_quantize(const Call& call) {
  const auto& attrs = call.attrs<FakeQuantizeAttrs>();
  map_elements<double>(call.in[0], call.out, 0, call.out.elements(), [&](int64_t, double x) {
    return decode(encode(attrs.codes, x, attrs.scale.f32(), attrs.zero_point), attrs.scale.f32(),
                  attrs.zero_point);
  });
  return Status::ok;
}

Status run_quantize_axis(const Call& call) {
  const auto& attrs = call.attrs<QuantizeAttrs>();
  BlockCursor cursor(call.in);
  map_elements<double, int64_t>(call.in[0], call.out, 0, call.out.elements(), [&](int64_t, double x) {
    const Quant quant = cursor.next();
    return encode(attrs, x, quant.scale, quant.zero_point);
  });
  return Status::ok;
}

Status run_dequantize_axis(const Call& call) {
  BlockCursor cursor(call.in);
  map_elements<int64_t, double>(call.in[0], call.out, 0, call.out.elements(), [&](int64_t, int64_t code) {
    const Quant quant = cursor.next();
    return decode(code, quant.scale, quant.zero_point);
  });
  return Status::ok;
}

// For a range that holds 0.
Quant quant_for_range(double lowest, double highest, const ChooseQuantAttrs& attrs) {
  constexpr double smallest_scale = 6.1e-5F;
  const auto min = static_cast<double>(attrs.min);
  const auto max = static_cast<double>(attrs.max);
  double scale = (highest - lowest) / (max - min);
  if (std::isinf(1.0F / static_cast<float>(scale))) scale = 0.1;
  // A range whose scale is raised to the smallest grows in proportion, so these two stay as they are.
  const double below = -lowest / scale;
  const double above = highest / scale;
  const double zero_point = std::fabs(min) - below < std::fabs(max) - above ? min + below : max - above;
  const CodeRange range{static_cast<int32_t>(attrs.min), static_cast<int32_t>(attrs.max)};
  return {static_cast<float>(std::max(scale, smallest_scale)),
          static_cast<int32_t>(to_code(static_cast<float>(zero_point), 0, range))};
}

Status run_choose_quant(const Call& call) {
  const auto& attrs = call.attrs<ChooseQuantAttrs>();
  const int64_t width = call.in[0].shape.back();
  const int64_t rows = call.out.elements();
  for (int64_t row = 0; row < rows; ++row) {
    double lowest = 0;
    double highest = 0;
    for_each_element<double>(call.in[0], row * width, 1, width, [&](int64_t, double x) {
      lowest = std::min(lowest, x);
      highest = std::max(highest, x);
    });
    const Quant quant = quant_for_range(lowest, highest, attrs);
    store_one<double>(call.out, row, attrs.zero_point != 0 ? quant.zero_point : double{quant.scale});
  }
  return Status::ok;
}

void require_code_type(DType dtype) {
  require(!is_float(dtype) && bit_width(dtype) <= 32 && dtype != DType::boolean && dtype != DType::uint32,
          "{} cannot hold quantized values", dtype);
}

void require_reals(Value x) {
  require(x.dtype() == DType::float32, "only float32 can be quantized, not {}", x.dtype());
}

QuantizeAttrs within_dtype(QuantizeAttrs attrs, DType dtype) {
  require_code_type(dtype);
  attrs.min = std::max<int64_t>(attrs.min, code_range(dtype).min);
  attrs.max = std::min<int64_t>(attrs.max, code_range(dtype).max);
  require(attrs.min <= attrs.max, "no {} code lies in [{}, {}]", dtype, attrs.min, attrs.max);
  return attrs;
}

std::vector<Value> block_operands(Value x, Value scales, Value zero_points) {
  bool fits = scales.dtype() == DType::float32 && scales.rank() == x.rank();
  for (int axis = 0; fits && axis < x.rank(); ++axis) {
    const Dim blocks = scales.dims()[axis];
    fits = blocks == 0 ? x.dims()[axis] == 0 : x.dims()[axis] % blocks == 0;
  }
  require(fits, "{} scales of shape {} do not fit a tensor of shape {}", scales.dtype(), scales.dims(),
          x.dims());
  if (!zero_points) return {x, scales};
  require(zero_points.dims() == scales.dims(), "zero points of shape {} do not match scales of shape {}",
          zero_points.dims(), scales.dims());
  return {x, scales, ops::cast(zero_points, DType::int32)};
}

}  // namespace

namespace ops {

constinit const Op quantize_op{.name = "quantize", .reference = run_quantize};
constinit const Op dequantize_op{.name = "dequantize", .reference = run_dequantize};
constinit const Op quantize_axis_op{.name = "quantize_axis", .reference = run_quantize_axis};
constinit const Op dequantize_axis_op{.name = "dequantize_axis", .reference = run_dequantize_axis};
constinit const Op choose_quant_op{.name = "choose_quant", .reference = run_choose_quant};

Value quantize(Value x, DType dtype, const Quant& quant, QuantizeAttrs attrs) {
  require_reals(x);
  require(bool{quant}, "a scale of 0 cannot quantize");
  return x.graph().add(quantize_op, {x}, {dtype, x.dims(), quant}, within_dtype(attrs, dtype));
}

constinit const Op fake_quantize_op{.name = "fake_quantize", .reference = run_fake_quantize};

Value fake_quantize(Value codes) {
  return codes.graph().add(
      fake_quantize_op, {codes.input(0)}, codes.input(0).open_type(),
      FakeQuantizeAttrs{codes.attrs<QuantizeAttrs>(), codes.quant().scale, codes.quant().zero_point});
}

Value dequantize(Value x) {
  require_code_type(x.dtype());
  require(bool{x.quant()}, "a tensor without a scale cannot be dequantized");
  return x.graph().add(dequantize_op, {x}, {DType::float32, x.dims()});
}

Value quantize_axis(Value x, Value scales, Value zero_points, DType dtype, QuantizeAttrs attrs) {
  require_reals(x);
  return x.graph().add(quantize_axis_op, block_operands(x, scales, zero_points), {dtype, x.dims()},
                       within_dtype(attrs, dtype));
}

Value dequantize_axis(Value x, Value scales, Value zero_points) {
  require_code_type(x.dtype());
  return x.graph().add(dequantize_axis_op, block_operands(x, scales, zero_points),
                       {DType::float32, x.dims()});
}

ChosenQuant choose_quant(Value x, int64_t min, int64_t max) {
  require_reals(x);
  require_axis("choose_quant", x, 0);
  require(min >= INT32_MIN && min < max && max <= INT32_MAX, "[{}, {}] is not a range of codes", min, max);
  const Dims shape = with_dim(x.dims(), x.rank() - 1, 1);
  return {x.graph().add(choose_quant_op, {x}, {DType::float32, shape}, ChooseQuantAttrs{min, max, 0}),
          x.graph().add(choose_quant_op, {x}, {DType::int32, shape}, ChooseQuantAttrs{min, max, 1})};
}

}  // namespace ops
}  // namespace sprat
