#include "ops/suppress.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/failure.h"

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

bool is_better(const float* scores, int64_t a, int64_t b) {
  if (std::isnan(scores[a]) != std::isnan(scores[b])) return std::isnan(scores[a]);
  return scores[a] > scores[b] || (!(scores[a] < scores[b]) && a < b);
}

Status run_suppress(const Call& call) {
  using Row = std::array<int64_t, 3>;
  const Shape& shape = call.in[1].shape;
  const float most_overlap = *call.in[2].as<float>();
  const auto is_enough = [&](float score) { return call.in.size() == 3 || score > *call.in[3].as<float>(); };
  Row* next = call.out.as<Row>();
  Row* end = next + call.out.shape[0];
  for (int64_t line = 0; line < shape[0] * shape[1]; ++line) {
    const float* boxes = call.in[0].as<float>() + line / shape[1] * shape[2] * 4;
    const float* scores = call.in[1].as<float>() + line * shape[2];
    Row* first = next;
    // With no memory to sort in, each turn looks for the best box after the last turn's.
    for (int64_t last = -1; next != end && next - first < call.attrs<SuppressAttrs>().most_per_class;) {
      int64_t best = -1;
      for (int64_t box = 0; box < shape[2]; ++box) {
        if (!is_enough(scores[box]) || (last >= 0 && !is_better(scores, last, box))) continue;
        if (best < 0 || is_better(scores, box, best)) best = box;
      }
      if (best < 0) break;
      const auto hides = [&](const Row& kept) {
        return overlap(boxes + 4 * kept[2], boxes + 4 * best) > most_overlap;
      };
      if (std::none_of(first, next, hides)) *next++ = {line / shape[1], line % shape[1], best};
      last = best;
    }
  }
  std::fill(next, end, Row{-1, -1, -1});
  return Status::ok;
}

// Each box is compared with those that its class keeps.
double suppress_visits(const Node& node) {
  return static_cast<double>(node.inputs[1]->type.shape[2]) * static_cast<double>(node.type.shape[0]);
}

}  // namespace

constinit const Op ops::suppress_op{.name = "suppress", .reference = run_suppress, .visits = suppress_visits};

Value ops::suppress(Value boxes, Value scores, Dim most_per_class, Dim rows, Value most_overlap,
                    Value least_score) {
  const Dims& shape = scores.dims();
  require(scores.dtype() == DType::float32 && scores.rank() == 3 &&
              boxes.open_type() == OpenType{DType::float32, {shape[0], shape[2], 4}},
          "{} boxes {} do not fit {} scores {}", boxes.dtype(), boxes.dims(), scores.dtype(), shape);
  require(most_overlap.type() == TensorType() && (!least_score || least_score.type() == TensorType()),
          "the thresholds must be float32 scalars");
  std::vector<Value> operands = {boxes, scores, most_overlap};
  if (least_score) operands.push_back(least_score);
  return boxes.graph().add_open(suppress_op, std::move(operands), {DType::int64, {rows, 3}},
                                {most_per_class});
}

}  // namespace sprat
