#include "ops/suppress.h"

#include <algorithm>

#include "base/failure.h"
#include "ops/layout.h"
#include "ops/reduce.h"

namespace sprat {
namespace {

float overlap(const float* a, const float* b) {
  float shared = 1;
  float a_area = 1;
  float b_area = 1;
  for (const int axis : {0, 1}) {
    const auto [a_low, a_high] = std::minmax(a[axis], a[axis + 2]);
    const auto [b_low, b_high] = std::minmax(b[axis], b[axis + 2]);
    shared *= std::max(std::min(a_high, b_high) - std::max(a_low, b_low), 0.0F);
    a_area *= a_high - a_low;
    b_area *= b_high - b_low;
  }
  return shared > 0 ? shared / (a_area + b_area - shared) : 0;
}

Status run_suppress(const Call& call) {
  const Shape& shape = call.in[1].shape;
  const int64_t count = call.out.shape[2];
  const float most_overlap = *call.in[3].as<float>();
  const auto is_enough = [&](float score) { return call.in.size() == 4 || score > *call.in[4].as<float>(); };
  for (int64_t row = 0; row < shape[0] * shape[1]; ++row) {
    const float* boxes = call.in[0].as<float>() + row / shape[1] * shape[2] * 4;
    const float* scores = call.in[1].as<float>() + row * shape[2];
    int64_t* kept = call.out.as<int64_t>() + row * count;
    int64_t* end = kept;
    for (const int64_t box : std::span(call.in[2].as<int64_t>() + row * shape[2], shape[2])) {
      if (end == kept + count) break;
      const auto hides = [&](int64_t better) {
        return overlap(boxes + 4 * better, boxes + 4 * box) > most_overlap;
      };
      if (is_enough(scores[box]) && std::none_of(kept, end, hides)) *end++ = box;
    }
    std::fill(end, kept + count, -1);
  }
  return Status::ok;
}

double suppress_visits(const Node& node) {
  return static_cast<double>(node.inputs[1].type().elements()) * static_cast<double>(node.type.shape[2]);
}

}  // namespace

constinit const Op ops::suppress_op{.name = "suppress", .reference = run_suppress, .visits = suppress_visits};

Value ops::suppress(Value boxes, Value scores, Dim count, Value most_overlap, Value least_score) {
  const Dims& shape = scores.dims();
  require(scores.dtype() == DType::float32 && scores.rank() == 3 &&
              boxes.open_type() == OpenType{DType::float32, {shape[0], shape[2], 4}},
          "{} boxes {} do not fit {} scores {}", boxes.dtype(), boxes.dims(), scores.dtype(), shape);
  require(most_overlap.type() == TensorType() && (!least_score || least_score.type() == TensorType()),
          "the thresholds must be float32 scalars");
  std::vector<Value> operands = {boxes, scores, argsort(scores, 2, shape[2], true), most_overlap};
  if (least_score) operands.push_back(least_score);
  return boxes.graph().add(suppress_op, std::move(operands), {DType::int64, with_dim(shape, 2, count)});
}

}  // namespace sprat
