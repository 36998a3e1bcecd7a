// The samples that time a model, calibrate it, or measure its accuracy.
#include <algorithm>

#include "base/failure.h"
#include "data/inputs.h"
#include "data/sample_list.h"
#include "data/source.h"
#include "data/true_classes.h"
#include "measure/layouts.h"

namespace sprat::data {
namespace {

constexpr int64_t usual_image_side = 224;

// Whole photos would be far larger than what the model will see.
void choose_crop(const measure::Subject& subject, ImageOptions& image) {
  if (image.crop.rank() > 0 || image.resize.rank() == 2) return;
  for (const Shape& shape : unwrap(measure::input_shapes(subject))) {
    if (shape.rank() >= 3 && shape[shape.rank() - 2] < 0)
      image.crop = {image.resize.rank() > 0 ? image.resize[0] : usual_image_side};
  }
}

bool has_folder(const std::vector<Source>& sources) {
  return std::ranges::any_of(sources, [](const Source& each) { return is_folder(each); });
}

// In the other's place, if only that takes the sample as it is.
std::vector<Tensor> read_for(const measure::Subject& subject, const measure::Subject& other,
                             const Sample& sample, const ImageOptions& image, const Log& log,
                             std::span<const Model> both) {
  try {
    return read_sample(sample, subject, image, log, both);
  } catch (const Failure&) {
    const Result<std::vector<Tensor>> theirs =
        guarded({}, [&] { return read_sample(sample, other, image, {}, both); });
    const std::optional<std::vector<Tensor>> turned =
        theirs ? measure::turned_inputs(*theirs, other.method(), subject.method()) : std::nullopt;
    if (!turned) throw;
    return *turned;
  }
}

// Arrays of samples, if that is what the sources are.
std::optional<SampleList> stacked_samples(const std::vector<Source>& sources, const measure::Subject& a,
                                          const measure::Subject& b) {
  constexpr size_t largest_batch = 31;
  for (const measure::Subject* subject : {&a, &b}) {
    const Result<SampleList> list = guarded({}, [&] { return list_arrays(sources, *subject, {}); });
    const auto takes = [&](const Sample& sample) {
      return guarded({}, [&] { return read_sample(sample, *subject, {}, {}); }).ok();
    };
    if (!list || list->count < 2 || !takes(list->at(0))) continue;
    const bool are_many = list->count > largest_batch && subject->options().shapes.empty() &&
                          std::ranges::none_of(subject->method().inputs, &TensorInfo::undeclared);
    if (are_many || !takes(sources)) return *list;
  }
  return {};
}

}  // namespace

Result<measure::Samples> open_samples(const Dataset& dataset, const ImageOptions& image, const Log& log) {
  return guarded({}, [&] {
    if (dataset.empty()) return measure::Samples();
    const std::vector<Source> sources = named_first(dataset.sources);
    const SampleList list = !dataset.samples.empty() ? list_of(listed_samples(dataset))
                            : has_folder(sources)    ? list_folders(sources, {}, log)
                                                     : list_of({sources});
    // What was done to the first sample stands for all.
    const auto read = [at = list.at, image, first_log = log.with_notes_once(),
                       later_log = log.without_notes()](size_t index, const measure::Subject& subject) {
      return guarded(
          {}, [&] { return read_sample(at(index), subject, image, index == 0 ? first_log : later_log); });
    };
    return measure::Samples{list.count, read};
  });
}

Result<SampleSource> open_calibration(const Dataset& dataset, const measure::Subject& subject,
                                      const ImageOptions& image, const Log& log) {
  return guarded({}, [&] {
    if (dataset.empty()) return SampleSource();
    std::vector<Source> sources = named_first(dataset.sources);
    // A number alone calibrates nothing, so a folder such as 2024 is meant.
    for (Source& source : sources) {
      if (!is_in_memory(source) && is_folder(source.place)) source.content = Source::Path();
    }
    const auto is_array = [](const Source& each) {
      return !is_folder(each) && !std::holds_alternative<Source::Numbers>(each.content);
    };
    if (dataset.samples.empty() && has_folder(sources) && std::ranges::any_of(sources, is_array))
      fail(Code::invalid_option, "give samples either as folders or as arrays, not as both");
    const SampleList list =
        !dataset.samples.empty() ? list_of(listed_samples(dataset))
        : has_folder(sources)
            ? list_folders(sources, {.all_subfolders = true, .checks_whole_files = true}, log)
            : list_arrays(sources, subject, log);
    ImageOptions cropped = image;
    choose_crop(subject, cropped);
    // What was done to the first sample stands for all.
    read_sample(list.at(0), subject, cropped, log);
    const auto read = [at = list.at, &subject, cropped, quiet = log.without_notes()](size_t index) {
      return guarded({}, [&] { return read_sample(at(index), subject, cropped, quiet); });
    };
    return SampleSource{list.count, read, true_classes(dataset.labels, list.files, subject.method())};
  });
}

Result<measure::Samples> open_comparison(const Dataset& dataset, const measure::Subject& a,
                                         const measure::Subject& b, const ImageOptions& image,
                                         const Log& log) {
  return guarded({}, [&] {
    if (dataset.empty() && dataset.labels)
      fail(Code::invalid_option, "labels need samples. Give them with -i");
    if (dataset.empty()) return measure::Samples();
    const std::vector<Source> sources = named_first(dataset.sources);
    const SampleList list = !dataset.samples.empty() ? list_of(listed_samples(dataset))
                            : has_folder(sources)
                                ? list_folders(sources, {.checks_whole_files = true}, log)
                                : stacked_samples(sources, a, b).value_or(list_of({sources}));
    const auto read = [at = list.at, &a, &b, image, both = std::vector{a.model(), b.model()},
                       first_log = log.with_notes_once(),
                       later_log = log.without_notes()](size_t index, const measure::Subject& subject) {
      return guarded({}, [&] {
        return read_for(subject, &subject == &a ? b : a, at(index), image, index == 0 ? first_log : later_log,
                        both);
      });
    };
    return measure::Samples{list.count, read, true_classes(dataset.labels, list.files, a.method())};
  });
}

}  // namespace sprat::data
