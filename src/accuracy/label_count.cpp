#include "accuracy/label_count.h"

#include "accuracy/agreement.h"
#include "base/failure.h"

namespace sprat {
namespace {

struct Predictions {
  std::vector<int64_t> classes;
  size_t choices = 0;  // 0 if the model gives only its choice.
};

Predictions predictions_in(std::span<const Tensor> outputs, const std::optional<ClassScores>& scores) {
  Predictions found;
  const size_t output = scores ? scores->output : 0;
  if (output >= outputs.size()) return found;
  if (!is_float(outputs[output].dtype()) && !scores) {
    const Tensor wide = unwrap(outputs[output].to(DType::int64));
    return {{wide.values<const int64_t>().begin(), wide.values<const int64_t>().end()}};
  }
  const Tensor reals = unwrap(outputs[output].to(DType::float32));
  const std::optional<int> axis = scores ? scores->axis : usual_class_axis(reals.shape());
  if (!axis || *axis >= reals.shape().rank()) return found;
  const ScoreRows rows(reals, *axis);
  found.choices = rows.classes();
  for (size_t row = 0; row < rows.rows(); ++row) found.classes.push_back(static_cast<int64_t>(rows.top(row)));
  return found;
}

}  // namespace

void LabelCount::add(size_t sample, std::span<const Tensor> reference, std::span<const Tensor> candidate) {
  const size_t folders = labels_->folders;
  if (labels_->classes.empty()) return;
  const Predictions predictions[2] = {predictions_in(reference, scores_), predictions_in(candidate, scores_)};
  const size_t choices = predictions[0].choices;
  const size_t each = predictions[0].classes.size();
  const bool fits = each * samples_ == labels_->classes.size() && predictions[1].classes.size() == each;
  if (folders != 0 && (!fits || (choices != folders && choices != folders + 1))) {
    if (fits && scores_) {
      warning_ = fmt::format(
          "the samples' {} folders were not taken for classes, as the model has {}. Name the classes with "
          "--labels to have top-1 accuracy measured",
          folders, choices);
    }
    return;
  }
  if (!fits) {
    fail(Code::invalid_input, "there are {} labels for {} samples, and the model names {} class{} for each",
         labels_->classes.size(), samples_, each, each == 1 ? "" : "es");
  }
  for (size_t i = 0; i < each; ++i) {
    const int64_t label = labels_->classes[sample * each + i] + (folders != 0 && choices > folders ? 1 : 0);
    if (label < 0 || (choices != 0 && label >= static_cast<int64_t>(choices))) {
      fail(Code::invalid_input, "sample {} has the label {}, and the model's {} classes count from 0", sample,
           label, choices);
    }
    ++inputs_;
    for (const size_t side : {0, 1}) correct_[side] += predictions[side].classes[i] == label ? 1 : 0;
  }
}

std::optional<Top1Accuracy> LabelCount::accuracy() const {
  if (inputs_ == 0) return {};
  const auto share = [&](size_t count) { return static_cast<double>(count) / static_cast<double>(inputs_); };
  return Top1Accuracy{inputs_, share(correct_[0]), share(correct_[1])};
}

}  // namespace sprat
