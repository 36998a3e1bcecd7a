#include "accuracy/likeness.h"

#include <cmath>

#include "accuracy/agreement.h"
#include "accuracy/output_names.h"
#include "base/failure.h"

namespace sprat {
namespace {

bool is_picture(const Shape& shape) {
  constexpr int64_t least_side = 8;
  const auto is_side = [&](int from_end) { return shape[shape.rank() - from_end] >= least_side; };
  return shape.rank() >= 3 && is_side(2) && (is_side(1) || (shape.rank() == 4 && is_side(3)));
}

int channel_axis(const Shape& picture) { return picture[3] < picture[1] && picture[1] == picture[2] ? 3 : 1; }

// In a layer norm, or in a division by the length of each row.
bool ends_in_norm(const GraphInfo& graph, const NodeInfo* node) {
  while (node->op == "view" || node->op == "slice") node = &graph.nodes[node->inputs[0]];
  if (node->op != "binary" || !node->attributes.starts_with("divide")) return node->op == "layer_norm";
  const NodeInfo& divisor = graph.nodes[node->inputs[1]];
  return !divisor.constant && divisor.shape.back() == 1;
}

void add_cosines(const Tensor& reference, const Tensor& candidate, Tally& tally) {
  const Tensor first = unwrap(reference.to(DType::float32));
  const Tensor second = unwrap(candidate.to(DType::float32));
  const std::span<const float> a = first.values<const float>();
  const std::span<const float> b = second.values<const float>();
  const auto width = static_cast<size_t>(reference.shape().back());
  double sum = 0;
  double rows = 0;
  for (size_t row = 0; row < a.size(); row += width) {
    double product = 0;
    double squares[2] = {};
    for (size_t i = row; i < row + width; ++i) {
      product += double{a[i]} * b[i];
      squares[0] += double{a[i]} * a[i];
      squares[1] += double{b[i]} * b[i];
    }
    if (!std::isnormal(squares[0])) continue;  // Padding.
    ++rows;
    if (std::isnormal(squares[1])) sum += product / std::sqrt(squares[0] * squares[1]);
  }
  tally.add(sum, rows);
}

}  // namespace

std::string to_string(const Likeness& likeness) {
  std::string text;
  for (const Measure& measure : measures) {
    if (const std::optional<double>& figure = likeness.*measure.figure)
      text += fmt::format("{}{} {:.4g}", text.empty() ? "" : ", ", measure.name, *figure);
  }
  return text;
}

void Tally::add(double part, double whole) {
  part_ += part;
  whole_ += whole;
  part_squares_ += part * part;
  products_ += part * whole;
  whole_squares_ += whole * whole;
}

double Tally::standard_error() const {
  const double residuals = part_squares_ - 2 * ratio() * products_ + ratio() * ratio() * whole_squares_;
  return std::sqrt(std::max(residuals, 0.0)) / whole_;
}

LikenessMeter::LikenessMeter(const MethodInfo& method, const GraphInfo& graph,
                             const std::optional<ClassScores>& scores, const Likeness& asked)
    : selects_(std::ranges::any_of(graph.nodes, [](const NodeInfo& node) {
        return node.op == "suppress" || node.op == "argsort" || node.op == "nonzero" || node.op == "result";
      })) {
  for (size_t i = 0; i < std::min(graph.outputs.size(), method.outputs.size()); ++i) {
    const NodeInfo& node = graph.nodes[graph.outputs[i]];
    const Shape& shape = node.shape;
    const std::string& name = method.outputs[i].name;
    const bool is_real = is_float(node.dtype) || method.outputs[i].quantization;
    const bool are_scores = scores && scores->output == i;
    const bool is_mask = asked.overlap || mentions(name, {"mask", "seg"});
    const OutputActivation activation = graph.scores.at(i).activation;
    const bool squashed = activation == OutputActivation::sigmoid;
    if (node.constant || shape.rank() == 0) continue;
    if (is_picture(shape) && !is_real) {
      // Bytes are likelier to be pixels.
      if (is_mask || node.dtype == DType::boolean || bit_width(node.dtype) >= 32) masks_[i] = {true};
    } else if (is_picture(shape) && shape.rank() == 4 && are_scores) {
      masks_[i] = {true, scores->axis};
    } else if (is_picture(shape) &&
               (is_mask || (squashed && shape.rank() == 4 && shape[channel_axis(shape)] == 1))) {
      masks_[i] = {is_mask};
      if (squashed) masks_[i].threshold = static_cast<float>(graph.scores[i].zero + graph.scores[i].one) / 2;
      if (!squashed && shape.rank() == 4 && shape[channel_axis(shape)] > 1)
        masks_[i].class_axis = channel_axis(shape);
    } else if (is_real && shape.back() > 1 && (asked.cosine || (!are_scores && shape.rank() <= 3))) {
      const bool is_wide = is_width_of_features(shape.back());
      const bool certain =
          asked.cosine ||
          (shape.back() >= 32 &&
           (ends_in_norm(graph, &node) || mentions(name, {"embed", "last_hidden", "pooler", "sentence"})));
      if (certain || (is_wide && shape.rank() == 2)) embeddings_[i] = {certain};
    }
  }
}

LikenessMeter LikenessMeter::after_selection() {
  LikenessMeter meter;
  meter.selects_ = true;
  return meter;
}

void LikenessMeter::leave_out(size_t output) {
  embeddings_.erase(output);
  masks_.erase(output);
}

std::vector<int64_t> LikenessMeter::Mask::labels_in(const Tensor& output) const {
  std::vector<int64_t> labels;
  if (!is_float(output.dtype())) {
    const Tensor wide = unwrap(output.to(DType::int64));
    return {wide.values<const int64_t>().begin(), wide.values<const int64_t>().end()};
  }
  const Tensor reals = unwrap(output.to(DType::float32));
  if (!class_axis) {
    for (const float value : reals.values<const float>()) labels.push_back(value > threshold ? 1 : 0);
    return labels;
  }
  const ScoreRows scores(reals, *class_axis);
  for (size_t row = 0; row < scores.rows(); ++row) labels.push_back(static_cast<int64_t>(scores.top(row)));
  return labels;
}

void LikenessMeter::add(std::span<const Tensor> reference, std::span<const Tensor> candidate) {
  const auto are_alike = [&](size_t i) {
    return i < std::min(reference.size(), candidate.size()) && reference[i].elements() > 0 &&
           reference[i].shape().rank() > 0 && reference[i].elements() == candidate[i].elements();
  };
  for (auto& [i, embedding] : embeddings_) {
    if (are_alike(i)) add_cosines(reference[i], candidate[i], embedding.cosine);
  }
  for (auto& [i, mask] : masks_) {
    if (!are_alike(i) || mask.class_axis.value_or(0) >= reference[i].shape().rank()) continue;
    const std::vector<int64_t> wanted = mask.labels_in(reference[i]);
    const std::vector<int64_t> found =
        mask.labels_in(Tensor::borrow(candidate[i].dtype(), reference[i].shape(), candidate[i].data()));
    double shared = 0;
    double both = 0;
    for (size_t at = 0; at < std::min(wanted.size(), found.size()); ++at) {
      shared += wanted[at] != 0 && wanted[at] == found[at] ? 1 : 0;
      both += (wanted[at] != 0 ? 1 : 0) + (found[at] != 0 ? 1 : 0);
    }
    mask.overlap.add(shared, both - shared);
  }
  add_boxes(reference, candidate);
}

void LikenessMeter::add_boxes(std::span<const Tensor> reference, std::span<const Tensor> candidate) {
  // Anchors show on any sample. Lists may be empty, or all zeros, on many.
  if (!layout_ && (selects_ || searches_++ == 0)) layout_ = find_detections(reference, selects_);
  if (!layout_) return;
  const std::vector<Detection> wanted = read_detections(reference, *layout_);
  const Matching matching = match_detections(wanted, read_detections(candidate, *layout_));
  boxes_.add(matching.matched, matching.all);
  reference_boxes_ += wanted.size();
}

Likeness LikenessMeter::likeness(double caution) const {
  const auto keep_worse = [&](std::optional<double>& worst, const Tally& tally) {
    if (!tally.is_empty())
      worst = std::min(worst.value_or(1), tally.ratio() - caution * tally.standard_error());
  };
  Likeness found;
  for (const auto& [output, embedding] : embeddings_) keep_worse(found.cosine, embedding.cosine);
  for (const auto& [output, mask] : masks_) keep_worse(found.overlap, mask.overlap);
  if (reference_boxes_ > 0) keep_worse(found.matched_boxes, boxes_);
  return found;
}

const Measure* LikenessMeter::measure_of(size_t output) const {
  constexpr size_t enough_boxes = 20;
  if (layout_ && layout_->is_all && reference_boxes_ >= enough_boxes) return &measures[2];
  if (const auto mask = masks_.find(output); mask != masks_.end())
    return mask->second.certain && !mask->second.overlap.is_empty() ? &measures[1] : nullptr;
  const auto embedding = embeddings_.find(output);
  return embedding != embeddings_.end() && embedding->second.certain && !embedding->second.cosine.is_empty()
             ? measures.data()
             : nullptr;
}

}  // namespace sprat
