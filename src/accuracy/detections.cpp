#include "accuracy/detections.h"

#include <algorithm>
#include <cmath>

#include "base/failure.h"

namespace sprat {
namespace {

using Kind = DetectionLayout::Kind;

constexpr size_t most_detections = 1000;

std::vector<float> floats_of(const Tensor& tensor) {
  const Tensor floats = unwrap(tensor.to(DType::float32));
  return {floats.values<const float>().begin(), floats.values<const float>().end()};
}

bool is_share(float value) { return value >= 0 && value <= 1; }
bool is_label(float value) { return value >= 0 && value < 0x1p24F && value == std::trunc(value); }

float overlap_of(const Detection& a, const Detection& b) {
  if (a.label != b.label || a.image != b.image) return 0;
  if (a.corners == b.corners) return 1;
  float shared = 1;
  float areas[2] = {1, 1};
  for (const size_t axis : {0, 1}) {
    shared *= std::max(
        std::min(a.corners[axis + 2], b.corners[axis + 2]) - std::max(a.corners[axis], b.corners[axis]),
        0.0F);
    areas[0] *= a.corners[axis + 2] - a.corners[axis];
    areas[1] *= b.corners[axis + 2] - b.corners[axis];
  }
  return shared > 0 ? shared / (areas[0] + areas[1] - shared) : 0;
}

void keep_best(std::vector<Detection>& detections) {
  std::erase_if(detections,
                [](const Detection& each) { return !(each.score > 0 && each.score < HUGE_VALF); });
  std::ranges::stable_sort(detections, std::greater(), &Detection::score);
  detections.resize(std::min(detections.size(), most_detections));
}

std::optional<DetectionLayout> find_lists(std::span<const Tensor> outputs, size_t boxes) {
  const Shape& shape = outputs[boxes].shape();
  if (shape.back() != 4) return {};
  std::optional<size_t> scores;
  std::optional<size_t> labels;
  bool is_all = true;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (i == boxes) continue;
    if (outputs[i].shape().rank() >= shape.rank() || outputs[i].elements() * 4 != shape.elements()) {
      is_all &= outputs[i].shape().rank() <= 1 && outputs[i].elements() <= shape[0];  // A count.
    } else if (const std::vector<float> values = floats_of(outputs[i]);
               std::ranges::all_of(values, is_label)) {
      labels = labels.value_or(i);
    } else if (std::ranges::all_of(values, is_share)) {
      scores = scores.value_or(i);
    }
  }
  if (!scores) return {};
  return DetectionLayout{Kind::lists, boxes, *scores, labels, is_all};
}

bool holds_rows(const Tensor& output) {
  const auto width = static_cast<size_t>(output.shape().back());
  if (width < 6) return false;
  const std::vector<float> values = floats_of(output);
  for (size_t row = 0; row < values.size(); row += width) {
    if (!is_share(values[row + 4]) || !is_label(values[row + 5])) return false;
  }
  return true;
}

// The boxes are in pixels, and so unlike any score.
bool holds_anchors(const Tensor& output) {
  constexpr int64_t fewest_anchors = 64;
  const Shape& shape = output.shape();
  if (shape.rank() != 3 || shape[1] < 5 || shape[2] < std::max(shape[1], fewest_anchors)) return false;
  const std::vector<float> values = floats_of(output);
  const auto anchors = static_cast<size_t>(shape[2]);
  const std::span image = std::span(values).first(static_cast<size_t>(shape[1]) * anchors);
  const std::span sizes = image.subspan(2 * anchors, 2 * anchors);
  return std::ranges::all_of(image.subspan(4 * anchors), is_share) && std::ranges::min(sizes) >= 0 &&
         std::ranges::max(sizes) > 2;
}

// With the thresholds that detectors usually ship with.
std::vector<Detection> suppressed_anchors(const Tensor& output) {
  constexpr float least_score = 0.25F;
  constexpr float most_overlap = 0.7F;
  const std::vector<float> values = floats_of(output);
  const Shape& shape = output.shape();
  std::vector<Detection> candidates;
  for (int64_t place = 0; place < shape[0] * shape[2]; ++place) {
    const int64_t image = place / shape[2];
    const auto at = [&](int64_t row) {
      return values[static_cast<size_t>((image * shape[1] + row) * shape[2] + place % shape[2])];
    };
    int64_t best = 4;
    for (int64_t row = 5; row < shape[1]; ++row) best = at(row) > at(best) ? row : best;
    if (at(best) < least_score) continue;
    candidates.push_back({{at(0) - at(2) / 2, at(1) - at(3) / 2, at(0) + at(2) / 2, at(1) + at(3) / 2},
                          at(best),
                          best - 4,
                          image});
  }
  keep_best(candidates);
  std::vector<Detection> kept;
  for (const Detection& each : candidates) {
    const auto hides = [&](const Detection& better) { return overlap_of(each, better) > most_overlap; };
    if (std::ranges::none_of(kept, hides)) kept.push_back(each);
  }
  return kept;
}

}  // namespace

std::optional<DetectionLayout> find_detections(std::span<const Tensor> outputs, bool selects) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Shape& shape = outputs[i].shape();
    if (!is_float(outputs[i].dtype()) || shape.rank() < 2 || shape.rank() > 3 || shape.elements() == 0)
      continue;
    if (!selects) {
      if (holds_anchors(outputs[i])) return DetectionLayout{Kind::anchors, i};
    } else if (const std::optional<DetectionLayout> lists = find_lists(outputs, i)) {
      return lists;
    } else if (holds_rows(outputs[i])) {
      return DetectionLayout{
          .kind = Kind::rows, .boxes = i, .is_all = outputs.size() == 1 && shape.back() == 6};
    }
  }
  return {};
}

std::vector<Detection> read_detections(std::span<const Tensor> outputs, const DetectionLayout& layout) {
  const auto values_of = [&](size_t i) {
    return i < outputs.size() ? floats_of(outputs[i]) : std::vector<float>();
  };
  if (layout.boxes >= outputs.size()) return {};
  const Shape& shape = outputs[layout.boxes].shape();
  if (shape.rank() < 2 || shape.elements() == 0) return {};
  if (layout.kind == Kind::anchors)
    return shape.rank() == 3 && shape[1] > 4 ? suppressed_anchors(outputs[layout.boxes])
                                             : std::vector<Detection>();
  const bool in_rows = layout.kind == Kind::rows;
  const auto width = static_cast<size_t>(shape.back());
  const std::vector<float> boxes = values_of(layout.boxes);
  const std::vector<float> scores = values_of(in_rows ? SIZE_MAX : layout.scores);
  const std::vector<float> labels = values_of(layout.labels.value_or(SIZE_MAX));
  std::vector<Detection> detections;
  for (size_t i = 0; width >= (in_rows ? 6U : 4U) && i < boxes.size() / width; ++i) {
    const float* row = &boxes[i * width];
    const float label = in_rows ? row[5] : i < labels.size() ? labels[i] : 0;
    detections.push_back({{row[0], row[1], row[2], row[3]},
                          in_rows             ? row[4]
                          : i < scores.size() ? scores[i]
                                              : 0,
                          is_label(label) ? static_cast<int64_t>(label) : -1,
                          static_cast<int64_t>(i) / shape[shape.rank() - 2]});
  }
  keep_best(detections);
  return detections;
}

Matching match_detections(std::span<const Detection> first, std::span<const Detection> second) {
  constexpr float least_overlap = 0.5F;
  const float faint = std::max(first.empty() ? 0 : first[0].score, second.empty() ? 0 : second[0].score) / 10;
  const auto weight = [&](const Detection& each) { return each.score < faint ? 0.0 : double{each.score}; };
  Matching matching;
  std::vector<bool> taken(second.size());
  for (const Detection& each : first) {
    matching.all += weight(each);
    std::optional<size_t> nearest;
    float largest = least_overlap;
    for (size_t i = 0; i < second.size(); ++i) {
      const float overlap = taken[i] ? 0 : overlap_of(each, second[i]);
      if (!(overlap > largest)) continue;
      largest = overlap;
      nearest = i;
    }
    if (!nearest) continue;
    taken[*nearest] = true;
    matching.matched += weight(each) + weight(second[*nearest]);
  }
  for (const Detection& each : second) matching.all += weight(each);
  return matching;
}

}  // namespace sprat
