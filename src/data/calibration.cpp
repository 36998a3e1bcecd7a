// The samples that calibrate a quantized model, or measure the accuracy of one.
#include <algorithm>
#include <cstring>
#include <map>

#include "base/failure.h"
#include "data/files.h"
#include "data/image.h"
#include "data/inputs.h"
#include "data/npy.h"
#include "data/source.h"
#include "data/true_classes.h"
#include "measure/layouts.h"

namespace sprat::data {
namespace {

namespace fs = std::filesystem;

constexpr size_t longest_npy_header = 1 << 16;
constexpr int64_t usual_image_side = 224;

struct SampleList {
  size_t count = 0;
  std::function<Sample(size_t index)> at = {};
  std::vector<fs::path> files = {};  // Within their folder, if the samples are files.
};

SampleList list_of(std::vector<Sample> samples) {
  const auto shared = std::make_shared<const std::vector<Sample>>(std::move(samples));
  return {shared->size(), [shared](size_t index) { return shared->at(index); }};
}

// Folders

// Told by their content. An image must also decode.
bool is_sample(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return false;
  const std::string start = read_part(path, 0, bytes_to_tell_kind);
  // Office documents are zip archives too.
  if (is_npz(start)) return at_place(path.string(), [&] { return !decode_npz(read_file(path)).empty(); });
  if (is_image(start))
    return at_place(path.string(), [&] { return decode_image(read_file(path), 3).height > 0; });
  if (const auto kind = kind_of_file(start); kind && kind->family <= FileKind::Family::video)
    at_place(path.string(), [&] { refuse_known_kind(start); });
  return is_npy(start);
}

// To any depth, but not in hidden folders, which hold thumbnails and notebooks' copies.
std::vector<fs::path> files_under(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, error),
       end;
       !error && entry != end; entry.increment(error)) {
    if (is_hidden(entry->path())) entry.disable_recursion_pending();
    if (!is_folder(entry->path())) files.push_back(entry->path());
  }
  if (error) fail(Code::io_error, "{}: cannot list it: {}", folder.string(), error.message());
  return files;
}

// Beside a comparison's samples there are often folders of outputs and reports.
enum class Subfolders { always, without_own_samples };

std::vector<std::string> samples_in(const fs::path& folder, Subfolders subfolders, const Log& log) {
  const std::vector<fs::path> files = files_under(folder);
  std::vector<std::string> samples;
  std::string first_fault;
  for (size_t i = 0; i < files.size(); ++i) {
    if (!log.goes_on("checking the samples", static_cast<double>(i) / static_cast<double>(files.size())))
      fail(Code::invalid_option, "interrupted");
    const Result<bool> usable = guarded({}, [&] { return !is_hidden(files[i]) && is_sample(files[i]); });
    if (!usable && first_fault.empty()) first_fault = ". Among them, " + usable.error().message;
    if (usable && *usable) samples.push_back(files[i].string());
  }
  const auto is_nested = [&](const fs::path& file) {
    return file.lexically_relative(folder).has_parent_path();
  };
  if (subfolders == Subfolders::without_own_samples && !std::ranges::all_of(samples, is_nested))
    std::erase_if(samples, is_nested);
  const size_t skipped = files.size() - samples.size();
  if (samples.empty())
    fail(Code::not_found, "{}: none of its {} files is a JPEG, PNG, .npy or .npz{}", folder.string(), skipped,
         first_fault);
  log.note(fmt::format("{}: {} samples; skipped {} other file{}{}", folder.string(), samples.size(), skipped,
                       skipped == 1 ? "" : "s", first_fault));
  std::ranges::sort(samples);
  return samples;
}

// Whole photos would be far larger than what the model will see.
void choose_crop(const measure::Subject& subject, ImageOptions& image) {
  if (image.crop.rank() > 0 || image.resize.rank() == 2) return;
  for (const Shape& shape : unwrap(measure::input_shapes(subject))) {
    if (shape.rank() >= 3 && shape[shape.rank() - 2] < 0)
      image.crop = {image.resize.rank() > 0 ? image.resize[0] : usual_image_side};
  }
}

// Any other source serves every sample.
SampleList list_folders(const std::vector<Source>& sources, Subfolders subfolders, const Log& log) {
  std::vector<Sample> samples;
  std::vector<fs::path> names;
  const Source* first = nullptr;
  for (size_t i = 0; i < sources.size(); ++i) {
    if (!is_folder(sources[i])) continue;
    const std::vector<std::string> files = samples_in(sources[i].place, subfolders, log);
    if (first == nullptr) {
      first = &sources[i];
      samples.assign(files.size(), sources);
      for (const std::string& file : files) names.push_back(fs::path(file).lexically_relative(first->place));
    }
    if (files.size() != samples.size())
      fail(Code::invalid_input, "{}: it holds {} samples, and {} holds {}", sources[i].place, files.size(),
           first->place, samples.size());
    for (size_t index = 0; index < files.size(); ++index) samples[index][i].place = files[index];
  }
  SampleList list = list_of(std::move(samples));
  list.files = std::move(names);
  return list;
}

// Arrays

struct Array {
  std::string name;  // Of the input that it is for, if it says.
  std::string place;
  Shape shape;
  std::function<Tensor(int64_t first, const Shape& part)> rows;
};

Array in_memory(std::string name, std::string place, const Tensor& whole) {
  return {std::move(name), std::move(place), whole.shape(), [whole](int64_t first, const Shape& part) {
            const Tensor rows = unwrap(Tensor::zeros(whole.dtype(), part));
            const size_t offset =
                byte_size(whole.dtype(), first * whole.shape().product(1, whole.shape().rank()));
            std::memcpy(rows.data(), static_cast<const char*>(whole.data()) + offset, rows.bytes());
            return rows;
          }};
}

void add_arrays(const Source& source, std::vector<Array>& arrays, const Log& log) {
  const std::string& path = source.place;
  if (const Tensor* whole = std::get_if<Tensor>(&source.content))
    return arrays.push_back(in_memory(source.name, path, *whole));
  const std::string start = read_bytes(source, 0, longest_npy_header);
  at_place(path, [&] {
    if (is_archive(source, start)) {
      for (const NamedArray& array : read_archive(source, read_bytes(source))) {
        const std::string& name = source.name.empty() ? array.name : source.name;
        if (array.tensor) {
          arrays.push_back(in_memory(name, path, *array.tensor));
        } else {
          log.warn(fmt::format("{}: '{}' is left out: {}", path, array.name, array.tensor.error().message));
        }
      }
      return;
    }
    if (!is_npy(start)) {
      if (!is_image(start)) refuse_known_kind(start);
      fail(Code::invalid_input, "this is not a folder, a .npy or an .npz. Put photos in a folder");
    }
    const NpyHeader header = decode_npy_header(start, size_of(source));
    if (header.column_major)
      return arrays.push_back(in_memory(source.name, path, decode_npy(read_bytes(source))));
    arrays.push_back({source.name, path, header.shape, [header, source](int64_t first, const Shape& part) {
                        NpyHeader own = header;
                        own.shape = part;
                        const size_t offset =
                            byte_size(own.dtype, first * header.shape.product(1, header.shape.rank()));
                        return decode_npy_data(own, read_bytes(source, header.data_offset + offset,
                                                               byte_size(own.dtype, part.elements())));
                      }});
  });
}

// By their names if those fit, and otherwise in order.
std::vector<Array> by_input(std::vector<Array> arrays, const std::vector<TensorInfo>& inputs) {
  const auto position = [&](const Array& array) { return position_of(array.name, inputs, "input"); };
  if (static_cast<size_t>(std::ranges::count_if(
          arrays, [&](const Array& array) { return position(array).has_value(); })) == inputs.size()) {
    std::erase_if(arrays, [&](const Array& array) { return !position(array); });
    std::ranges::sort(arrays, {}, position);
  } else {
    std::map<std::string, std::vector<std::string>> names_by_file;
    for (const Array& array : arrays) names_by_file[array.place].push_back(array.name);
    for (const auto& file : names_by_file)
      at_place(file.first, [&] { check_unnamed(file.second, inputs, "input"); });
  }
  if (arrays.size() != inputs.size())
    fail(Code::invalid_input, "the model has {} inputs, and there are {} arrays of samples", inputs.size(),
         arrays.size());
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (position(arrays[i]).value_or(i) != i)
      fail(Code::invalid_input, "name either all of the inputs or none");
  }
  return arrays;
}

SampleList list_arrays(const std::vector<Source>& sources, const measure::Subject& subject, const Log& log) {
  const std::vector<TensorInfo>& inputs = subject.method().inputs;
  std::vector<Array> arrays;
  for (const Source& source : sources) add_arrays(source, arrays, log);
  arrays = by_input(std::move(arrays), inputs);
  const std::vector<Shape> shapes = unwrap(measure::input_shapes(subject));
  std::vector<Shape> parts;
  std::vector<int64_t> rows_each;
  int64_t count = 0;
  for (size_t i = 0; i < arrays.size(); ++i) {
    const Shape& whole = arrays[i].shape;
    if (whole.rank() == 0)
      fail(Code::invalid_input, "{}: the array has no first axis to hold samples", arrays[i].place);
    // Either each row is a whole input, or the rows are those of its batch.
    const bool whole_inputs =
        whole.rank() == shapes[i].rank() + 1 && !(inputs[i].undeclared() && shapes[i][0] < 0);
    const bool is_fixed = !inputs[i].dynamic || !subject.options().shapes.empty();
    const bool fixed_batch = is_fixed && whole.rank() == shapes[i].rank();
    rows_each.push_back(fixed_batch ? std::max<int64_t>(shapes[i][0], 1) : 1);
    parts.push_back(whole_inputs ? Shape(std::span(whole.begin() + 1, whole.end())) : whole);
    if (!whole_inputs) parts[i][0] = rows_each[i];
    if (i > 0 && whole[0] / rows_each[i] != count)
      fail(Code::invalid_input, "{}: it holds {} samples, and {} holds {}", arrays[i].place,
           whole[0] / rows_each[i], arrays[0].place, count);
    count = whole[0] / rows_each[i];
    if (count == 0)
      fail(Code::invalid_input, "{}: an array of shape {} holds no whole sample", arrays[i].place,
           to_string(whole));
  }
  return {static_cast<size_t>(count), [arrays, parts, rows_each, &inputs](size_t index) {
            Sample sample;
            for (size_t i = 0; i < arrays.size(); ++i) {
              const Tensor rows = at_place(arrays[i].place, [&] {
                return arrays[i].rows(static_cast<int64_t>(index) * rows_each[i], parts[i]);
              });
              sample.push_back({inputs[i].name, arrays[i].place, rows});
            }
            return sample;
          }};
}

bool has_folder(const std::vector<Source>& sources) {
  return std::ranges::any_of(sources, [](const Source& each) { return is_folder(each); });
}

// Comparisons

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

Result<SampleSource> open_calibration(const Dataset& dataset, const measure::Subject& subject,
                                      const ImageOptions& image, const Log& log) {
  return guarded({}, [&] {
    if (dataset.empty()) return SampleSource();
    const std::vector<Source> sources = named_first(dataset.sources);
    const auto is_array = [](const Source& each) {
      return !is_folder(each) && !std::holds_alternative<Source::Numbers>(each.content);
    };
    if (dataset.samples.empty() && has_folder(sources) && std::ranges::any_of(sources, is_array))
      fail(Code::invalid_option, "give samples either as folders or as arrays, not as both");
    const SampleList list = !dataset.samples.empty() ? list_of(listed_samples(dataset))
                            : has_folder(sources)    ? list_folders(sources, Subfolders::always, log)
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
                                ? list_folders(sources, Subfolders::without_own_samples, log)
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
