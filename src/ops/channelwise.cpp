#include "ops/channelwise.h"

#include <cmath>

#include "ops/layout.h"

namespace sprat {
namespace {

Status run_variance(const Call& call) {
  const int64_t channels = call.out.shape.back();
  const int64_t pixels = call.in[0].elements() / call.out.elements();
  for (int64_t i = 0; i < call.out.elements(); ++i) {
    const float* x = call.in[0].as<float>() + i / channels * pixels * channels + i % channels;
    double sum = 0;
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      const double centred = x[pixel * channels] - call.in[1].as<float>()[i];
      sum += centred * centred;
    }
    call.out.as<float>()[i] = static_cast<float>(sum / static_cast<double>(pixels));
  }
  return Status::ok;
}

Status run_channel_affine(const Call& call) {
  const int64_t channels = call.out.shape.back();
  const int64_t count = call.out.elements();
  const int64_t each = count / call.in[1].elements() * channels;
  for (int64_t i = 0; i < count; ++i) {
    const auto operand = [&](size_t k) {
      return double{call.in[k].as<float>()[i / each * channels + i % channels]};
    };
    call.out.as<float>()[i] =
        static_cast<float>((call.in[0].as<float>()[i] - operand(1)) * operand(2) + operand(3));
  }
  return Status::ok;
}

Status run_snake(const Call& call) {
  const int64_t channels = call.out.shape.back();
  const int64_t count = call.out.elements();
  for (int64_t i = 0; i < count; ++i) {
    const float x = call.in[0].as<float>()[i];
    const double sine = std::sin(double{x * call.in[1].as<float>()[i % channels]});
    call.out.as<float>()[i] = static_cast<float>(x + call.in[2].as<float>()[i % channels] * sine * sine);
  }
  return Status::ok;
}

}  // namespace

namespace ops {

constinit const Op variance_op{.name = "variance", .reference = run_variance};
constinit const Op channel_affine_op{.name = "channel_affine", .reference = run_channel_affine};
constinit const Op snake_op{.name = "snake", .reference = run_snake};

Value variance(Value x, Value centre, int64_t first) {
  return x.graph().add(variance_op, {x, centre}, centre.open_type(),
                       ReduceAttrs{Reduce::mean, first, x.rank() - 1});
}

Value channel_affine(Value x, Value centre, Value scale, Value shift) {
  return x.graph().add(channel_affine_op,
                       {x, centre, broadcast_to(scale, centre.dims()), broadcast_to(shift, centre.dims())},
                       x.open_type());
}

Value snake(Value x, Value frequency, Value gain) {
  const Dims shape = {x.dims().back()};
  return x.graph().add(snake_op, {x, broadcast_to(frequency, shape), broadcast_to(gain, shape)},
                       x.open_type());
}

}  // namespace ops
}  // namespace sprat
