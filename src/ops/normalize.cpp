#include "ops/normalize.h"

#include "base/failure.h"
#include "ops/elements.h"
#include "ops/elementwise.h"
#include "ops/generate.h"
#include "ops/layout.h"

namespace sprat {
namespace {

Status run_softmax(const Call& call) {
  constexpr double masked = -std::numeric_limits<double>::infinity();
  const auto& attrs = call.attrs<SoftmaxAttrs>();
  const int64_t width = call.out.shape.back();
  const int64_t elements = call.out.elements();
  for (int64_t row = 0; row < elements; row += width) {
    double highest = masked;
    for_each_element<double>(call.in[0], row, 1, width, [&](int64_t, double x) {
      if (x > highest || std::isnan(x)) highest = x;
    });
    double sum = 0;
    for_each_element<double>(call.in[0], row, 1, width,
                             [&](int64_t, double x) { sum += std::exp(x - highest); });
    const double log_sum = std::log(sum);
    map_elements<double>(call.in[0], call.out, row, width, [&](int64_t, double x) {
      if (highest == masked && attrs.zero_masked_rows != 0) return 0.0;
      return attrs.log != 0 ? x - highest - log_sum : std::exp(x - highest) / sum;
    });
  }
  return Status::ok;
}

template <class T>
void normalize_rows(const Call& call) {
  const auto& attrs = call.attrs<NormAttrs>();
  const int64_t width = call.out.shape.back();
  const int64_t elements = call.out.elements();
  const T* scale = call.in[1].as<T>();
  const T* shift = call.in[2].as<T>();
  for (int64_t row = 0; row < elements; row += width) {
    const T* x = call.in[0].as<T>() + row;
    double mean = 0;
    for (int64_t i = 0; i < width && attrs.rms == 0; ++i) mean += x[i];
    mean /= static_cast<double>(width);
    double squares = 0;
    for (int64_t i = 0; i < width; ++i) squares += (x[i] - mean) * (x[i] - mean);
    const double factor = 1 / std::sqrt(squares / static_cast<double>(width) + attrs.epsilon);
    for (int64_t i = 0; i < width; ++i) {
      call.out.as<T>()[row + i] = static_cast<T>((x[i] - mean) * factor * scale[i] + shift[i]);
    }
  }
}

Status run_layer_norm(const Call& call) {
  (call.out.dtype == DType::float32 ? normalize_rows<float> : normalize_rows<double>)(call);
  return Status::ok;
}

std::string describe_softmax(const Node& node) { return node.attrs<SoftmaxAttrs>().log != 0 ? "log" : ""; }

std::string describe_norm(const Node& node) {
  const auto& attrs = node.attrs<NormAttrs>();
  return fmt::format("{}epsilon {:g}", attrs.rms != 0 ? "rms " : "", double{attrs.epsilon});
}

}  // namespace

namespace ops {

constinit const Op softmax_op{.name = "softmax", .reference = run_softmax, .describe = describe_softmax};
constinit const Op layer_norm_op{
    .name = "layer_norm", .reference = run_layer_norm, .describe = describe_norm};

Value softmax(Value x, int64_t axis, const SoftmaxAttrs& attrs) {
  require_float("softmax", x);
  require_axis("softmax", x, axis);
  const int last = x.rank() - 1;
  const Value rows = move_axis(cast(x, compute_type(x.dtype())), axis, last);
  return narrow(move_axis(x.graph().add(softmax_op, {rows}, rows.open_type(), attrs), last, axis), x.dtype());
}

Value layer_norm(Value x, Value scale, Value shift, const NormAttrs& attrs) {
  require_float("layer_norm", x);
  require_axis("layer_norm", x, 0);
  const OpenType per_channel{compute_type(x.dtype()), {x.dims().back()}};
  const auto operand = [&](Value given, double otherwise) {
    if (!given) return full(x.graph(), per_channel, otherwise);
    require(given.dims() == per_channel.shape,
            "a norm's scale or shift of shape {} does not fit the input {}", given.dims(), x.dims());
    return cast(given, per_channel.dtype);
  };
  const Value rows = cast(x, per_channel.dtype);
  return narrow(
      x.graph().add(layer_norm_op, {rows, operand(scale, 1), operand(shift, 0)}, rows.open_type(), attrs),
      x.dtype());
}

}  // namespace ops
}  // namespace sprat
