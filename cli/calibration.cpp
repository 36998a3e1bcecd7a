#include "calibration.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "console.h"
#include "failure.h"
#include "files.h"
#include "fit_input.h"
#include "image.h"
#include "inputs.h"
#include "npy.h"

namespace sprat::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t longest_npy_header = 1 << 16;
constexpr int64_t usual_image_side = 224;

template <class Read>
SampleSource source_of(size_t count, Read read) {
  return {count, [read](size_t index) { return attempt([&] { return read(index); }); }};
}

// Folders

// Told by their content. An image must also decode.
bool is_sample(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return false;
  const std::string start = read_part(path, 0, bytes_to_tell_kind);
  // Office documents are zip archives too.
  if (is_npz(start)) return naming(path.string(), [&] { return !decode_npz(read_file(path)).empty(); });
  if (is_image(start))
    return naming(path.string(), [&] { return decode_image(read_file(path), 3).height > 0; });
  if (const auto kind = kind_of_file(start); kind && kind->family <= FileKind::Family::video)
    naming(path.string(), [&] { refuse_known_kind(start); });
  return is_npy(start);
}

std::vector<std::string> samples_in(const fs::path& folder) {
  std::vector<std::string> samples;
  size_t skipped = 0;
  std::string first_fault;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, error),
       end;
       !error && entry != end; entry.increment(error)) {
    // Hidden folders hold thumbnails and notebooks' copies.
    const bool hidden = entry->path().filename().string().starts_with('.');
    if (hidden) entry.disable_recursion_pending();
    if (is_folder(entry->path())) continue;
    const Result<bool> usable = attempt([&] { return !hidden && is_sample(entry->path()); });
    if (!usable && first_fault.empty()) first_fault = ". Among them, " + usable.error().message;
    if (usable && *usable) {
      samples.push_back(entry->path().string());
    } else {
      ++skipped;
    }
  }
  if (error) stop(Code::io_error, "{}: cannot list it: {}", folder.string(), error.message());
  if (samples.empty())
    stop(Code::not_found, "{}: none of its {} files is a JPEG, PNG, .npy or .npz{}", folder.string(), skipped,
         first_fault);
  print_note(fmt::format("{}: {} samples; skipped {} other file{}{}", folder.string(), samples.size(),
                         skipped, skipped == 1 ? "" : "s", first_fault));
  std::ranges::sort(samples);
  return samples;
}

// Photos differ in size, and samples must not.
void choose_crop(const measure::Subject& subject, ImageOptions& image) {
  if (image.crop.rank() > 0 || image.resize.rank() == 2) return;
  for (const Shape& shape : take(measure::input_shapes(subject))) {
    if (shape.rank() >= 3 && shape[shape.rank() - 2] < 0)
      image.crop = {image.resize.rank() > 0 ? image.resize[0] : usual_image_side};
  }
}

SampleSource open_folders(const std::vector<Assignment>& folders, const measure::Subject& subject,
                          ImageOptions image) {
  choose_crop(subject, image);
  std::vector<std::vector<std::string>> files;
  for (const Assignment& folder : folders) {
    files.push_back(samples_in(folder.value));
    if (files.back().size() != files[0].size())
      stop(Code::invalid_input, "{}: it holds {} samples, and {} holds {}", folder.value, files.back().size(),
           folders[0].value, files[0].size());
  }
  const auto read = [folders, files, image, &subject](size_t index, std::vector<std::string>& notes) {
    std::vector<Assignment> arguments = folders;
    for (size_t i = 0; i < folders.size(); ++i) arguments[i].value = files[i][index];
    return read_inputs(arguments, subject, image, notes);
  };
  std::vector<std::string> first_notes;
  read(0, first_notes);
  for (const std::string& note : first_notes) print_note(note);
  return source_of(files[0].size(), [read](size_t index) {
    std::vector<std::string> notes;
    return read(index, notes);
  });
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
            const Tensor rows = take(Tensor::zeros(whole.dtype(), part));
            const size_t offset =
                byte_size(whole.dtype(), first * whole.shape().product(1, whole.shape().rank()));
            std::memcpy(rows.data(), static_cast<const char*>(whole.data()) + offset, rows.bytes());
            return rows;
          }};
}

void add_arrays(const Assignment& argument, std::vector<Array>& arrays) {
  const std::string path = argument.value;
  const std::string start = read_part(path, 0, longest_npy_header);
  naming(path, [&] {
    if (is_npz(start)) {
      for (const NamedArray& array : decode_npz(read_file(path))) {
        const std::string& name = argument.name.empty() ? array.name : argument.name;
        if (array.tensor) {
          arrays.push_back(in_memory(name, path, *array.tensor));
        } else {
          print_warning(
              fmt::format("{}: '{}' is left out: {}", path, array.name, array.tensor.error().message));
        }
      }
      return;
    }
    if (!is_npy(start)) {
      if (!is_image(start)) refuse_known_kind(start);
      stop(Code::invalid_input, "this is not a folder, a .npy or an .npz. Put photos in a folder");
    }
    const NpyHeader header = decode_npy_header(start, fs::file_size(path));
    if (header.column_major)
      return arrays.push_back(in_memory(argument.name, path, decode_npy(read_file(path))));
    arrays.push_back({argument.name, path, header.shape, [header, path](int64_t first, const Shape& part) {
                        NpyHeader own = header;
                        own.shape = part;
                        const size_t offset =
                            byte_size(own.dtype, first * header.shape.product(1, header.shape.rank()));
                        return decode_npy_data(own, read_part(path, header.data_offset + offset,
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
      naming(file.first, [&] { check_unnamed(file.second, inputs, "input"); });
  }
  if (arrays.size() != inputs.size())
    stop(Code::invalid_input, "the model has {} inputs, and there are {} arrays of samples", inputs.size(),
         arrays.size());
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (position(arrays[i]).value_or(i) != i)
      stop(Code::invalid_input, "name either all of the inputs or none");
  }
  return arrays;
}

SampleSource open_arrays(const std::vector<Assignment>& arguments, const measure::Subject& subject) {
  const std::vector<TensorInfo>& inputs = subject.method().inputs;
  std::vector<Array> arrays;
  for (const Assignment& argument : arguments) add_arrays(argument, arrays);
  arrays = by_input(std::move(arrays), inputs);
  const std::vector<Shape> shapes = take(measure::input_shapes(subject));
  std::vector<Shape> parts;
  std::vector<int64_t> rows_each;
  int64_t count = 0;
  for (size_t i = 0; i < arrays.size(); ++i) {
    const Shape& whole = arrays[i].shape;
    if (whole.rank() == 0)
      stop(Code::invalid_input, "{}: the array has no first axis to hold samples", arrays[i].place);
    // Either each row is a whole input, or the rows are those of its batch.
    const bool whole_inputs =
        whole.rank() == shapes[i].rank() + 1 && !(inputs[i].undeclared() && shapes[i][0] < 0);
    const bool is_fixed = !inputs[i].dynamic || !subject.options().shapes.empty();
    const bool fixed_batch = is_fixed && whole.rank() == shapes[i].rank();
    rows_each.push_back(fixed_batch ? std::max<int64_t>(shapes[i][0], 1) : 1);
    parts.push_back(whole_inputs ? Shape(std::span(whole.begin() + 1, whole.end())) : whole);
    if (!whole_inputs) parts[i][0] = rows_each[i];
    if (i > 0 && whole[0] / rows_each[i] != count)
      stop(Code::invalid_input, "{}: it holds {} samples, and {} holds {}", arrays[i].place,
           whole[0] / rows_each[i], arrays[0].place, count);
    count = whole[0] / rows_each[i];
    if (count == 0)
      stop(Code::invalid_input, "{}: an array of shape {} holds no whole sample", arrays[i].place,
           to_string(whole));
  }
  return source_of(static_cast<size_t>(count), [arrays, parts, rows_each, &inputs](size_t index) {
    std::vector<Tensor> sample;
    for (size_t i = 0; i < arrays.size(); ++i) {
      sample.push_back(naming(arrays[i].place, [&] {
        return fit_array(arrays[i].rows(static_cast<int64_t>(index) * rows_each[i], parts[i]), inputs[i]);
      }));
    }
    return sample;
  });
}

}  // namespace

SampleSource open_samples(const std::vector<std::string>& arguments, const measure::Subject& subject,
                          ImageOptions image) {
  const std::vector<Assignment> parsed = parse_arguments(arguments);
  if (parsed.empty()) return {};
  const auto folders = static_cast<size_t>(
      std::ranges::count_if(parsed, [](const Assignment& each) { return is_folder(each.value); }));
  if (folders != 0 && folders != parsed.size())
    stop_for_usage("give samples either as folders or as arrays, not as both");
  return folders != 0 ? open_folders(parsed, subject, std::move(image)) : open_arrays(parsed, subject);
}

}  // namespace sprat::cli
