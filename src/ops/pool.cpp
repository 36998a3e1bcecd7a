#include "ops/pool.h"

#include "base/checked.h"
#include "ops/elements.h"

namespace sprat {
namespace {

// The taps of one window along one axis that fall inside the input.
struct Taps {
  int64_t first = 0;  // Input position.
  int64_t count = 0;
  int64_t padded = 0;  // The count with those in the padding.
};

Taps taps_of(const Window& window, int64_t output, int64_t extent) {
  const int64_t start = window.start(output);
  const auto before = [&](int64_t end) {
    return std::min(window.size, ceil_div(std::max<int64_t>(end - start, 0), window.dilation));
  };
  return {start + before(0) * window.dilation, before(extent) - before(0), before(extent + window.pad_after)};
}

// One window, and up to `block_size` of its channels.
struct Patch {
  Taps rows;
  Taps columns;
  int64_t image = 0;  // The position of the first of these channels in the image's first pixel.
  int64_t channels = 0;
  int64_t result = 0;
};

template <class Visit>
void for_each_patch(const Call& call, const Visit& visit) {
  const auto& attrs = call.attrs<PoolAttrs>();
  const Shape& x = call.in[0].shape;
  const Shape& y = call.out.shape;
  for (int64_t line = 0; line < y[0] * y[1]; ++line) {
    const Taps rows = taps_of(attrs.rows, line % y[1], x[1]);
    for (int64_t column = 0; column < y[2]; ++column) {
      const Taps columns = taps_of(attrs.columns, column, x[2]);
      for (int64_t channel = 0; channel < y[3]; channel += block_size) {
        visit(Patch{rows, columns, line / y[1] * x.product(1, 4) + channel,
                    std::min(block_size, y[3] - channel), (line * y[2] + column) * y[3] + channel});
      }
    }
  }
}

// Calls `visit(pixel, channel, value)`.
template <class T, class Visit>
void for_each_tap(const Call& call, const Patch& patch, const Visit& visit) {
  const auto& attrs = call.attrs<PoolAttrs>();
  const Shape& x = call.in[0].shape;
  for (int64_t i = 0; i < patch.rows.count; ++i) {
    for (int64_t j = 0; j < patch.columns.count; ++j) {
      const int64_t pixel = (patch.rows.first + i * attrs.rows.dilation) * x[2] + patch.columns.first +
                            j * attrs.columns.dilation;
      for_each_element<T>(call.in[0], patch.image + pixel * x[3], 1, patch.channels,
                          [&](int64_t channel, T value) { visit(pixel, channel, value); });
    }
  }
}

template <class T>
Clamp<T> clamp_of(const Call& call) {
  const Bounds& bounds = call.attrs<PoolAttrs>().bounds;
  if (!call.out.quant) return Clamp<T>(bounds);
  const CodeRange range = code_bounds(bounds, call.out);
  return {static_cast<T>(range.min), static_cast<T>(range.max)};
}

// What a window that holds only padding gives.
template <class T>
T lowest_of(DType dtype) {
  if constexpr (std::is_floating_point_v<T>) return -std::numeric_limits<T>::infinity();
  const bool is_signed =
      dtype == DType::int8 || dtype == DType::int16 || dtype == DType::int32 || dtype == DType::int64;
  return static_cast<T>(is_signed ? INT64_MIN >> (64 - bit_width(dtype)) : 0);
}

Status find_maxima(const Call& call, bool indices) {
  with_wide_type(call.in[0].dtype, [&]<class T>(T) {
    const Clamp<T> clamp = clamp_of<T>(call);
    for_each_patch(call, [&](const Patch& patch) {
      T best[block_size];
      int64_t places[block_size];
      std::fill_n(best, patch.channels, lowest_of<T>(call.in[0].dtype));
      std::fill_n(places, patch.channels, -1);
      for_each_tap<T>(call, patch, [&](int64_t pixel, int64_t channel, T value) {
        if (value > best[channel] || is_nan(value) || places[channel] < 0) {
          best[channel] = value;
          places[channel] = pixel;
        }
      });
      if (indices) return store(call.out, patch.result, 1, patch.channels, places);
      std::transform(best, best + patch.channels, best, clamp);
      store(call.out, patch.result, 1, patch.channels, best);
    });
  });
  return Status::ok;
}

Status run_max_pool(const Call& call) { return find_maxima(call, false); }
Status run_max_pool_indices(const Call& call) { return find_maxima(call, true); }

template <class T>
T average(const Call& call, const Patch& patch, T sum) {
  const auto& attrs = call.attrs<PoolAttrs>();
  const int64_t inside = patch.rows.count * patch.columns.count;
  const int64_t taps = attrs.count_padding != 0 ? patch.rows.padded * patch.columns.padded : inside;
  const int64_t divisor = attrs.divisor != 0 ? attrs.divisor : std::max<int64_t>(taps, 1);
  const double zero_point = call.out.quant.zero_point;
  const double steps = static_cast<double>(sum) - zero_point * static_cast<double>(inside);
  if (!call.out.quant) {
    return divisor == -1 ? times(sum, static_cast<T>(-1)) : sum / static_cast<T>(divisor);
  }
  const double offset = unsigned_offset(call.out.dtype);
  const double mean = steps / static_cast<double>(divisor);
  return static_cast<T>(attrs.rounding == Rounding::q31 ? std::round(mean + zero_point - offset) + offset
                                                        : std::rint(mean) + zero_point);
}

Status run_avg_pool(const Call& call) {
  with_wide_type(call.out.dtype, [&]<class T>(T) {
    const Clamp<T> clamp = clamp_of<T>(call);
    for_each_patch(call, [&](const Patch& patch) {
      T sums[block_size] = {};
      for_each_tap<T>(call, patch,
                      [&](int64_t, int64_t channel, T value) { sums[channel] = plus(sums[channel], value); });
      for (int64_t i = 0; i < patch.channels; ++i) sums[i] = clamp(average(call, patch, sums[i]));
      store(call.out, patch.result, 1, patch.channels, sums);
    });
  });
  return Status::ok;
}

std::string describe_pool(const Node& node) {
  const auto& attrs = node.attrs<PoolAttrs>();
  return to_string(attrs.rows, attrs.columns) + to_string(attrs.bounds);
}

double pool_visits(const Node& node) {
  const auto& attrs = node.attrs<PoolAttrs>();
  const Shape& x = node.inputs[0].shape();
  const int64_t taps = std::min(attrs.rows.size, x[1]) * std::min(attrs.columns.size, x[2]);
  return static_cast<double>(node.type.elements() * taps);
}

// How far the last window reaches past the padding in ceil mode.
int64_t overhang(Window window, Dim extent) {
  require(window.stride > 0 && window.stride <= max_elements, "a window cannot have stride {}",
          window.stride);
  const int64_t pad_after = window.pad_after;
  window.pad_after = checked_add(pad_after, window.stride - 1);
  const Dim last = window_positions(window, extent) - 1;
  Dim start = last * window.stride - window.pad_before;
  if (start >= extent && last > 0) start -= window.stride;
  return std::max<Dim>(start + window.span() - extent - pad_after, 0).pinned();
}

PoolAttrs with_overhang_as_padding(Value x, PoolAttrs attrs) {
  require(x.rank() == 4, "a pool needs an image of rank 4, not shape {}", x.dims());
  require_whole_bytes("a pool", x);
  require_bounds(attrs.bounds);
  if (attrs.ceil_mode == 0) return attrs;
  attrs.rows.pad_after += overhang(attrs.rows, x.dims()[1]);
  attrs.columns.pad_after += overhang(attrs.columns, x.dims()[2]);
  attrs.ceil_mode = 0;
  return attrs;
}

Dims pooled_shape(const Dims& x, const PoolAttrs& attrs) {
  return {x[0], window_positions(attrs.rows, x[1]), window_positions(attrs.columns, x[2]), x[3]};
}

}  // namespace

namespace ops {

constinit const Op max_pool_op{
    .name = "max_pool", .reference = run_max_pool, .describe = describe_pool, .visits = pool_visits};
constinit const Op max_pool_indices_op{.name = "max_pool_indices",
                                       .reference = run_max_pool_indices,
                                       .describe = describe_pool,
                                       .visits = pool_visits};
constinit const Op avg_pool_op{
    .name = "avg_pool", .reference = run_avg_pool, .describe = describe_pool, .visits = pool_visits};

Value max_pool(Value x, const PoolAttrs& attrs) {
  const PoolAttrs padded = with_overhang_as_padding(x, attrs);
  return x.graph().add(max_pool_op, {x}, x.open_type().with_shape(pooled_shape(x.dims(), padded)), padded);
}

Value max_pool_indices(Value x, const PoolAttrs& attrs) {
  const PoolAttrs padded = with_overhang_as_padding(x, attrs);
  return x.graph().add(max_pool_indices_op, {x}, {DType::int64, pooled_shape(x.dims(), padded)}, padded);
}

Value avg_pool(Value x, const PoolAttrs& attrs) {
  const PoolAttrs padded = with_overhang_as_padding(x, attrs);
  // Only a divisor that counts padding can tell the overhang from it.
  const bool tells = attrs.count_padding != 0 && attrs.divisor == 0;
  return x.graph().add(avg_pool_op, {x}, x.open_type().with_shape(pooled_shape(x.dims(), padded)),
                       tells ? attrs : padded);
}

}  // namespace ops
}  // namespace sprat
