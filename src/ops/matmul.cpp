#include "ops/matmul.h"

#include <cmath>

#include "base/failure.h"
#include "ops/conv.h"
#include "ops/elements.h"
#include "ops/elementwise.h"
#include "ops/generate.h"
#include "ops/layout.h"
#include "ops/quantize.h"
#include "ops/reduce.h"

namespace sprat {
namespace {

template <class Sizes>
Sizes batch_of(const Sizes& shape) {
  return Sizes(std::span(shape.begin(), shape.end() - 2));
}

// The product of the matrices with these numbers.
template <class T>
void multiply_matrices(const Call& call, int64_t a_index, int64_t b_index, int64_t result_index) {
  const bool transposed = call.attrs<MatmulAttrs>().transposed_b != 0;
  const int64_t rows = call.out.shape[call.out.shape.rank() - 2];
  const int64_t columns = call.out.shape.back();
  const int64_t depth = call.in[0].shape.back();
  const int64_t k_stride = transposed ? 1 : columns;
  const int64_t column_stride = transposed ? depth : 1;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; column += block_size) {
      const int64_t count = std::min(block_size, columns - column);
      const int64_t b_first = b_index * depth * columns + column * column_stride;
      T sums[block_size] = {};
      for_each_element<T>(call.in[0], (a_index * rows + row) * depth, 1, depth, [&](int64_t k, T a) {
        for_each_element<T>(call.in[1], b_first + k * k_stride, column_stride, count,
                            [&](int64_t i, T b) { sums[i] = plus(sums[i], times(a, b)); });
      });
      store(call.out, (result_index * rows + row) * columns + column, 1, count, sums);
    }
  }
}

Status run_matmul(const Call& call) {
  const auto multiply = is_float(call.out.dtype) ? multiply_matrices<double> : multiply_matrices<int64_t>;
  Runs runs(batch_of(call.out.shape),
            {broadcast_strides(batch_of(call.in[0].shape)), broadcast_strides(batch_of(call.in[1].shape))},
            1);
  while (runs.next()) multiply(call, runs.offset(0), runs.offset(1), runs.position());
  return Status::ok;
}

RowQuant quant_of_row(const float* row, int64_t width) {
  float lowest = 0;
  float highest = 0;
  for (int64_t i = 0; i < width; ++i) {
    lowest = std::min(lowest, row[i]);
    highest = std::max(highest, row[i]);
  }
  return choose_row_quant(lowest, highest);
}

// The code less the zero point.
int64_t steps_from_zero(float x, const RowQuant& quant) {
  return to_code(x * quant.multiplier, quant.zero_point, code_range(DType::int8)) - quant.zero_point;
}

int64_t steps_from_zero(const Call& call, float x, const RowQuant& quant) {
  if (call.in.size() == 4) return steps_from_zero(x, quant);
  const auto zero_point = saturate<uint8_t>(*call.in[5].as<float>());
  return to_code(x / *call.in[4].as<float>(), zero_point, code_range(DType::uint8)) - zero_point;
}

// A group that is not finite gives NaN.
RowQuant quant_of_group(const float* group, int64_t size, float& step) {
  float largest = 0;
  for (int64_t i = 0; i < size; ++i)
    largest = std::isfinite(group[i]) ? std::max(largest, std::abs(group[i])) : NAN;
  step = largest / 127;
  return {std::isnormal(step) ? 127 / largest : 0, 0};
}

// Adds the products of one row with `count` outputs' weights to `sums`, in units of the row's scale.
void add_dynamic_products(const Call& call, const float* row, RowQuant quant, int64_t first_output,
                          int64_t count, double* sums) {
  const TensorView& weights = call.in[1];
  const int64_t depth = weights.shape[1];
  const int64_t groups = call.in[3].shape[1];
  const int64_t group_size = depth / groups;
  const int64_t weight_zero = weights.dtype == DType::uint4 ? 8 : 0;
  for (int64_t k = 0; k < depth;) {
    const int64_t group = k / group_size;
    const int64_t size = std::min(block_size, (group + 1) * group_size - k);
    float step = 1;
    if (call.attrs<DynamicLinearAttrs>().by_groups != 0)
      quant = quant_of_group(row + group * group_size, group_size, step);
    int64_t steps[block_size];
    for (int64_t i = 0; i < size; ++i) steps[i] = steps_from_zero(call, row[k + i], quant);
    for (int64_t output = first_output; output < first_output + count; ++output) {
      int64_t sum = 0;
      for_each_element<int64_t>(weights, output * depth + k, 1, size,
                                [&](int64_t i, int64_t weight) { sum += steps[i] * (weight - weight_zero); });
      sums[output - first_output] +=
          static_cast<double>(sum) * step * call.in[3].as<float>()[output * groups + group];
    }
    k += size;
  }
}

Status run_dynamic_linear(const Call& call) {
  const Clamp<double> clamp(call.attrs<DynamicLinearAttrs>().bounds);
  const int64_t outputs = call.out.shape.back();
  const int64_t depth = call.in[0].shape.back();
  const int64_t rows = call.out.elements() / outputs;
  for (int64_t row = 0; row < rows; ++row) {
    const float* x = call.in[0].as<float>() + row * depth;
    const RowQuant quant = quant_of_row(x, depth);
    const float own_step = call.attrs<DynamicLinearAttrs>().by_groups != 0 ? 1 : 1.0F / quant.multiplier;
    const float step = call.in.size() == 4 ? own_step : *call.in[4].as<float>();
    for (int64_t first = 0; first < outputs; first += block_size) {
      const int64_t count = std::min(block_size, outputs - first);
      double sums[block_size] = {};
      add_dynamic_products(call, x, quant, first, count, sums);
      for (int64_t i = 0; i < count; ++i) {
        sums[i] = clamp(sums[i] * step + call.in[2].as<float>()[first + i]);
      }
      store(call.out, row * outputs + first, 1, count, sums);
    }
  }
  return Status::ok;
}

Status run_dynamic_round(const Call& call) {
  const int64_t width = call.out.shape.back();
  const int64_t elements = call.out.elements();
  const auto* x = call.in[0].as<float>();
  for (int64_t first = 0; first < elements; first += width) {
    const RowQuant quant = quant_of_row(x + first, width);
    for (int64_t i = first; i < first + width; ++i) {
      call.out.as<float>()[i] = static_cast<float>(steps_from_zero(x[i], quant)) * (1.0F / quant.multiplier);
    }
  }
  return Status::ok;
}

int64_t product_macs(const Node& node) { return node.type.elements() * node.inputs[0].shape().back(); }

std::string describe_dynamic_linear(const Node& node) {
  const Value weights = node.inputs[1];
  return fmt::format("{} to {}, {} weights in groups of {}{}", weights.shape()[1], weights.shape()[0],
                     weights.dtype(), weights.shape()[1] / node.inputs[3].shape()[1],
                     to_string(node.attrs<DynamicLinearAttrs>().bounds));
}

void require_rows(Value x) {
  require(x.dtype() == DType::float32 && x.rank() >= 1,
          "dynamic quantization needs rows of float32, not {} of shape {}", x.dtype(), x.dims());
}

}  // namespace

RowQuant choose_row_quant(float lowest, float highest) {
  lowest = std::min(lowest, 0.0F);
  highest = std::max(highest, 0.0F);
  const float multiplier = lowest == highest ? 1.0F : 255.0F / (highest - lowest);
  const float below = lowest * multiplier;
  const float above = highest * multiplier;
  const float zero_point = (below - 128.0F) + (above + 127.0F) > 0 ? -128.0F - below : 127.0F - above;
  return {multiplier, static_cast<int32_t>(to_code(zero_point, 0, code_range(DType::int8)))};
}

namespace ops {

constinit const Op matmul_op{.name = "matmul", .reference = run_matmul, .macs = product_macs};
constinit const Op dynamic_linear_op{.name = "dynamic_linear",
                                     .reference = run_dynamic_linear,
                                     .describe = describe_dynamic_linear,
                                     .macs = product_macs};
constinit const Op dynamic_round_op{.name = "dynamic_round", .reference = run_dynamic_round};

Value matmul(Value a, Value b, bool transposed_b) {
  require_same_dtype("matmul", a, b);
  require(a.rank() >= 2 && b.rank() >= 2 && a.dims().back() == b.dims()[b.rank() - (transposed_b ? 1 : 2)],
          "matrices of shapes {} and {} cannot be multiplied", a.dims(), b.dims());
  Dims shape = broadcast_shapes(batch_of(a.dims()), batch_of(b.dims()));
  shape.push_back(a.dims()[a.rank() - 2]);
  shape.push_back(b.dims()[b.rank() - (transposed_b ? 2 : 1)]);
  const DType computed = is_float(a.dtype()) ? compute_type(a.dtype()) : a.dtype();
  const auto operand = [&](Value x) { return with_rank(cast(x, computed), shape.rank()); };
  const MatmulAttrs attrs{transposed_b ? 1 : 0};
  return narrow(a.graph().add(matmul_op, {operand(a), operand(b)}, {computed, shape}, attrs), a.dtype());
}

Value dynamic_linear(Value x, Value weights, Value scales, Value bias, const Bounds& bounds) {
  require_rows(x);
  require_bounds(bounds);
  const Dims& size = weights.dims();
  require((weights.dtype() == DType::int8 || weights.dtype() == DType::uint4) && size.rank() == 2 &&
              size[1] == x.dims().back(),
          "{} weights {} (outputs, inputs) do not fit the input {}", weights.dtype(), size, x.dims());
  require(scales.dtype() == DType::float32 && scales.rank() == 2 && scales.dims()[0] == size[0] &&
              scales.dims()[1] > 0 && size[1] % scales.dims()[1] == 0,
          "{} scales {} (outputs, groups) do not fit the weights {}", scales.dtype(), scales.dims(), size);
  const OpenType bias_type{DType::float32, {size[0]}};
  if (!bias) bias = full(x.graph(), bias_type, 0);
  require(bias.open_type() == bias_type, "the layer needs a float32 bias of shape {}, not {} of shape {}",
          size[0], bias.dtype(), bias.dims());
  return x.graph().add(dynamic_linear_op, {x, retag(weights, {}), bias, scales},
                       {DType::float32, with_dim(x.dims(), x.rank() - 1, size[0])},
                       DynamicLinearAttrs{bounds});
}

Value nibble_linear(Value x, Value codes, Value scales, Value zero_points, Value bias, bool may_round) {
  constexpr int64_t shortest_rounded_group = 32;
  require(codes.dtype() == DType::uint4 && codes.rank() == 2 && scales.rank() == 2 && !scales.is_empty(),
          "{} weights {} with scales {} are no 4-bit layer", codes.dtype(), codes.dims(), scales.dims());
  if (!may_round || x.dtype() != DType::float32 || x.is_empty() ||
      codes.dims()[1] % (scales.dims()[1] * shortest_rounded_group) != 0) {
    if (!zero_points) zero_points = full(x.graph(), {DType::int32, scales.dims()}, 8);
    return linear(x, {dequantize_axis(codes, scales, zero_points), bias});
  }
  const Value by_rows = dynamic_linear(x, codes, scales, bias);
  const Value y = x.graph().add(dynamic_linear_op, by_rows->inputs, by_rows.open_type(),
                                DynamicLinearAttrs{.by_groups = 1});
  return zero_points ? binary(Binary::add, y, zero_point_terms(x, scales, zero_points)) : y;
}

Value zero_point_terms(Value x, Value scales, Value zero_points) {
  const Dim groups = scales.dims()[1];
  const Dim size = x.dims().back() / groups;
  const Value sums = reduce(Reduce::sum, reshape(x, {x.elements() / size, size}), 1, 2);
  const Value offsets = binary(Binary::subtract, x.graph().scalar(8.0F), cast(zero_points, DType::float32));
  return linear(reshape(sums, with_dim(x.dims(), x.rank() - 1, groups)),
                {binary(Binary::multiply, offsets, scales)});
}

Value stored_scales(Value layer) {
  const Value scales = layer.input(3);
  return scales.is(cast_op) && scales.input(0).dtype() == DType::bfloat16 ? scales.input(0) : scales;
}

Value dynamic_round(Value x) {
  require_rows(x);
  return x.graph().add(dynamic_round_op, {x}, x.open_type());
}

}  // namespace ops
}  // namespace sprat
