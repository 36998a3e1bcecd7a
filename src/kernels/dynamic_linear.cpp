// Linear layers that quantize each row of floats by its own range, and multiply in integers.
#include "kernels/elementwise.h"
#include "kernels/product.h"
#include "kernels/product_params.h"
#include "kernels/row_range.h"
#include "kernels/x86/small_weights.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

constexpr ptrdiff_t panel_width = ptrdiff_t{geometry.panel_vectors()} * lanes;

// A row as centred codes: x = (code - zero_point) * scale.
struct RowScale {
  float scale;
  int32_t zero_point;
};

// The lists of excesses, if the weights are packed for `multiply_small`.
const std::byte* excesses_of(const Work& work) {
  const auto& p = params_of<DynamicLinearParams>(work);
  if (geometry.dot_product || p.excess_capacity == 0) return nullptr;
  const std::byte* flag = work.operands[0] + round_up(p.extent.channels, lanes) * (12 + p.group_size);
  return load<int64_t>(flag) == 0 ? nullptr : flag + sizeof(int64_t);
}

// Writes up to two vectors past the row's end.
template <class Scaled>
SPRAT_INLINE void write_codes(const Work& work, const float* x, std::byte* codes, int32_t zero_point,
                              Scaled scaled) {
  const auto& p = params_of<DynamicLinearParams>(work);
  const bool as_bytes = geometry.dot_product || excesses_of(work) != nullptr;
  const CodePacker pack({.zero_point = static_cast<int16_t>(zero_point), .min_code = 0, .max_code = 255});
  for (ptrdiff_t group = 0; group < p.groups; ++group, x += p.group_size, codes += ptrdiff_t{4} * p.steps) {
    for_pieces<vector_bytes>(
        0, p.group_size, [&](ptrdiff_t at, ptrdiff_t count) __attribute__((always_inline)) {
          const auto part = [&](ptrdiff_t index) {
            const ptrdiff_t first = index * lanes;
            if (first >= count) return I32{};
            return rounded_within(scaled(load_first<F32>(x + at + first, 4 * (count - first))), -512, 512);
          };
          const U8 bytes = pack.in_order(part(0), part(1), part(2), part(3));
          if (as_bytes) {
            store(codes + at, centre(bytes));
          } else {
            using Half = Vec<uint8_t, vector_bytes / 2>;
            const auto* halves = reinterpret_cast<const std::byte*>(&bytes);
            store(codes + 2 * at, widen<I16>(load<Half>(halves)));
            store(codes + 2 * at + vector_bytes, widen<I16>(load<Half>(halves + sizeof(Half))));
          }
        });
  }
}

// The arithmetic of `choose_row_quant`, unless the step and the zero point are given.
RowScale quantize_row(const Work& work, const float* x, std::byte* codes) {
  const auto& p = params_of<DynamicLinearParams>(work);
  if (p.given_step != 0) {
    const auto step = load<float>(work.operands[1]);
    const auto zero_point = static_cast<int32_t>(load<float>(work.operands[2]));
    write_codes(work, x, codes, zero_point, [step](F32 values) { return values / step; });
    return {step, zero_point - geometry.code_offset};
  }
  const RowRange range = range_of_row(x, ptrdiff_t{p.groups} * p.group_size);
  write_codes(work, x, codes, range.zero_point, [range](F32 values) { return values * range.multiplier; });
  return {1.0F / range.multiplier, range.zero_point - geometry.code_offset};
}

// Where one group's sums go.
struct Destination {
  const std::byte* start;  // The biases, or what the groups before have left.
  ptrdiff_t start_stride;
  std::byte* output;
  ptrdiff_t output_stride;
  OutputRange range;
};

void add_group(const Product& product, const RowScale* rows, const std::byte* footer, const Destination to) {
  const Clamp clamp(to.range);
  const std::byte* sums = product.output;
  const ptrdiff_t row_count = product.rows;
  const std::byte* scales = footer + 4 * round_up(product.columns, lanes);
  for_pieces<vector_bytes>(
      0, 4 * product.columns, [&](ptrdiff_t at, ptrdiff_t bytes) __attribute__((always_inline)) {
        const U32 weight_sums = load<U32>(footer + at);
        const F32 scale = load<F32>(scales + at);
        for (ptrdiff_t row = 0; row < row_count; ++row) {
          const U32 sum = load_first<U32>(sums + row * 4 * panel_width + at, bytes) -
                          weight_sums * static_cast<uint32_t>(rows[row].zero_point);
          const F32 start = load_first<F32>(to.start + row * to.start_stride + at, bytes);
          store_first(to.output + row * to.output_stride + at,
                      clamp(multiply_add(to_float(sum), scale * rows[row].scale, start)), bytes);
        }
      });
}

}  // namespace

Status dynamic_linear(const Work& work) {
  const auto& p = params_of<DynamicLinearParams>(work);
  const int32_t depth = p.groups * p.group_size;
  const ptrdiff_t count = ptrdiff_t{work.row_end - work.row_begin} * p.extent.columns;
  const ptrdiff_t block = ceil_div(count, ceil_div(count, DynamicLinearParams::block_rows));
  const ptrdiff_t code_bytes = ptrdiff_t{4} * p.steps * p.groups;
  const ptrdiff_t output_bytes = 4 + p.groups * (ptrdiff_t{p.steps} * geometry.int8_depth() + 8);
  const ptrdiff_t stride = ptrdiff_t{4} * p.extent.channels;
  const auto* x =
      reinterpret_cast<const float*>(strip_input(work, {p.extent.rows, p.extent.columns, depth}, 4));

  auto* offsets = reinterpret_cast<int32_t*>(work.scratch);
  auto* rows = reinterpret_cast<RowScale*>(offsets + round_up(block + lanes, 16));
  auto* sums = reinterpret_cast<std::byte*>(rows + round_up(block, 8));
  std::byte* codes = sums + block * 4 * panel_width;
  fill_offsets(offsets, block, 0, code_bytes);
  const std::byte* excesses = excesses_of(work);
  Product product = product_of_rows(offsets, p.steps, 4 * panel_width, Finish::raw);
  product.output = sums;

  for (ptrdiff_t first = 0; first < count; first += block) {
    product.rows = least(block, count - first);
    for (ptrdiff_t i = 0; i < product.rows; ++i)
      rows[i] = quantize_row(work, x + (first + i) * depth, codes + i * code_bytes);
    for (ptrdiff_t channel = work.channel_begin; channel < work.channel_end; channel += panel_width) {
      product.columns = least(work.channel_end - channel, panel_width);
      const ptrdiff_t vector_row = 4 * round_up(product.columns, lanes);
      const std::byte* biases = work.operands[0] + channel * output_bytes;
      Destination to = {biases, 0, work.output + first * stride + 4 * channel, stride, {-infinity, infinity}};
      product.panel = biases + vector_row;
      for (ptrdiff_t group = 0; group < p.groups; ++group) {
        product.input = codes + group * 4 * p.steps;
        const ptrdiff_t list = channel / panel_width * p.excess_capacity * ptrdiff_t{sizeof(WeightExcess)};
        const std::byte* footer =
            excesses != nullptr ? multiply_small(product, excesses + list) : multiply_codes(product);
        if (group == p.groups - 1) to.range = p.range;
        add_group(product, rows, footer, to);
        to.start = to.output;
        to.start_stride = stride;
        product.panel = footer + 2 * vector_row;
      }
    }
  }
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
