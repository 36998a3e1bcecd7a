#include "inputs.h"

#include <algorithm>
#include <map>
#include <memory>
#include <set>

#include "console.h"
#include "failure.h"
#include "files.h"
#include "fit_input.h"
#include "image.h"
#include "npy.h"
#include "parse.h"

namespace sprat::cli {
namespace {

bool exists(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

// A file's own name may hold an equals sign.
Assignment parse_argument(const std::string& argument) {
  return exists(argument) ? Assignment{{}, argument} : parse_assignment(argument);
}

std::string listing_of(const std::vector<TensorInfo>& infos) {
  std::string text;
  for (const TensorInfo& info : infos) {
    text += fmt::format("{}{} ({} {})", text.empty() ? "" : ", ", info.name, name_of(info.dtype),
                        to_string(info.shape));
  }
  return text.empty() ? "none" : text;
}

// A method's inputs or outputs, as the arguments fill them.
class Places {
 public:
  Places(const std::vector<TensorInfo>& infos, const char* kind)
      : tensors(infos.size()), infos_(infos), kind_(kind) {}

  // The place with this name, or with no name, the next that is free.
  size_t claim(const std::string& name) const {
    if (name.empty()) {
      const auto free =
          std::find_if(tensors.begin(), tensors.end(), [](const auto& tensor) { return !tensor; });
      if (free != tensors.end()) return static_cast<size_t>(free - tensors.begin());
      stop(Code::invalid_input, "this is one {} too many. The model's are: {}", kind_, listing());
    }
    const std::optional<size_t> position = position_of(name, infos_, kind_);
    if (!position)
      stop(Code::invalid_input, "no {} is named '{}'. The model's are: {}", kind_, name, listing());
    if (tensors[*position]) stop(Code::invalid_input, "{} '{}' is given twice", kind_, name);
    return *position;
  }

  // Arrays go by their names, and others are ignored. With `name`, the archive fills only that place. Returns
  // a note if the arrays went in order instead.
  template <class Fit>
  std::string fill_from_archive(const std::vector<NamedArray>& arrays, const std::string& name, Fit fit) {
    const auto fill = [&](const NamedArray& array, size_t position) {
      tensors[position] = naming(array.name, [&] { return fit(take(array.tensor), infos_[position]); });
    };
    const size_t first = name.empty() ? 0 : claim(name), end = name.empty() ? infos_.size() : first + 1;
    bool by_name = false;
    const std::vector<const NamedArray*> named = arrays_by_place(arrays);
    for (size_t position = first; position < end; ++position) {
      if (named[position] == nullptr || tensors[position]) continue;
      fill(*named[position], position);
      by_name = true;
    }
    if (by_name) return {};

    std::vector<std::string> names;
    for (const NamedArray& array : arrays) names.push_back(array.name);
    if (!name.empty() && arrays.size() > 1)
      stop(Code::invalid_input, "none of its {} arrays is named '{}'", arrays.size(), name);
    check_unnamed(names, infos_, kind_);
    std::string note;
    for (const NamedArray& array : arrays) {
      const size_t position = naming(array.name, [&] { return claim(name); });
      fill(array, position);
      note += fmt::format("{}'{}' is taken as {} '{}'", note.empty() ? "" : ", ", array.name, kind_,
                          infos_[position].name);
    }
    return name.empty() && infos_.size() > 1 ? note : "";
  }

  std::string listing() const { return listing_of(infos_); }

  std::vector<std::optional<Tensor>> tensors;

 private:
  // By the model's own names, or else as `input0` and so on. A model's own `input1` may be its first input,
  // so a full set of the second kind counts unless there is one of the first.
  std::vector<const NamedArray*> arrays_by_place(const std::vector<NamedArray>& arrays) const {
    const auto find = [&](const std::string& name) {
      const auto found = std::ranges::find(arrays, name, &NamedArray::name);
      return found == arrays.end() ? nullptr : &*found;
    };
    std::vector<const NamedArray*> own, numbered;
    for (const TensorInfo& info : infos_) {
      numbered.push_back(find(fmt::format("{}{}", kind_, own.size())));
      own.push_back(find(info.name));
    }
    if (std::ranges::count(own, nullptr) > 0 && std::ranges::count(numbered, nullptr) == 0) return numbered;
    for (size_t i = 0; i < own.size(); ++i) {
      if (own[i] == nullptr && std::ranges::count(own, numbered[i]) == 0) own[i] = numbered[i];
    }
    return own;
  }

  const std::vector<TensorInfo>& infos_;
  const char* kind_;
};

using Notes = std::vector<std::string>;

// The range of an input that has `shape`, beside those that have been read.
std::optional<RealRange> range_of_input(const measure::Subject& subject, const Places& places,
                                        size_t position, const Shape& shape, const Twin& twin) {
  std::vector<Shape> shapes = take(measure::input_shapes(subject));
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (places.tensors[i]) shapes[i] = places.tensors[i]->shape();
    for (int axis = 0; axis < shapes[i].rank(); ++axis) {
      if (shapes[i][axis] < 0) shapes[i][axis] = shapes[i].rank() == shape.rank() ? shape[axis] : 1;
    }
  }
  shapes[position] = shape;
  // A model that cannot be traced says why when it runs.
  const auto range_in = [&](const Model& model) {
    const auto ranges = model.input_ranges(shapes, subject.options().method);
    return ranges ? (*ranges)[position] : std::nullopt;
  };
  const std::optional<RealRange> own = range_in(subject.model());
  return own || !twin ? own : range_in(twin());
}

// An input of no declared type takes float64 if the model can compute with it, which is found out last.
Tensor fit_but_keep_doubles(const Tensor& array, const TensorInfo& input) {
  return input.undeclared() ? array : fit_array(array, input);
}

void narrow_doubles_if_refused(const measure::Subject& subject, std::vector<Tensor>& inputs, Notes& notes) {
  const std::vector<TensorInfo>& infos = subject.method().inputs;
  std::vector<size_t> doubles;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (infos[i].undeclared() && inputs[i].dtype() == DType::float64) doubles.push_back(i);
  }
  // In a session of its own, so that the subject's first run still plans.
  const auto try_out = [&](const std::vector<Tensor>& given) {
    return take(Session::create(subject.model(), {.threads = 1})).describe(given, subject.method().name);
  };
  if (doubles.empty()) return;
  const Result<PlanInfo> as_given = try_out(inputs);
  if (as_given) return;
  std::vector<Tensor> narrowed = inputs;
  for (const size_t i : doubles) narrowed[i] = fit_array(inputs[i], infos[i]);
  // What fails for another cause must not be blamed on the conversion.
  if (as_given.error().code == Code::unsupported && !try_out(narrowed)) return;
  inputs = std::move(narrowed);
  for (const size_t i : doubles)
    notes.push_back(fmt::format("{}: float64 is converted to {}", infos[i].name, name_of(inputs[i].dtype())));
}

void read_input(const Assignment& argument, const measure::Subject& subject,
                const ImageOptions& image_options, const Twin& twin, Places& places, Notes& notes) {
  const bool literal = parse_reals(argument.value).has_value();
  const std::string bytes = literal ? std::string() : read_file(argument.value);
  naming(literal ? "-i " + argument.value.substr(0, 40) : argument.value, [&] {
    if (is_npz(bytes)) {
      const std::string note =
          places.fill_from_archive(decode_npz(bytes), argument.name, fit_but_keep_doubles);
      if (!note.empty()) notes.push_back(fmt::format("{}: {}", argument.value, note));
      return;
    }
    const size_t position = places.claim(argument.name);
    const TensorInfo& input = subject.method().inputs[position];
    const Shape shape = take(measure::input_shapes(subject))[position];
    if (literal) {
      if (exists(argument.value))
        notes.push_back(
            fmt::format("warning: {0} is taken as a number. For the file, write ./{0}", argument.value));
      places.tensors[position] = literal_input(argument.value, input, shape);
      const Shape& filled = places.tensors[position]->shape();
      if (filled.elements() > 1 && parse_reals(argument.value)->size() == 1)
        notes.push_back(
            fmt::format("{}: every element of {} is {}", input.name, to_string(filled), argument.value));
    } else if (is_npy(bytes)) {
      places.tensors[position] = fit_but_keep_doubles(decode_npy(bytes), input);
    } else if (is_image(bytes)) {
      const PreparedImage image = prepare_image(
          bytes, input, shape, image_options,
          [&](const Shape& cropped) { return range_of_input(subject, places, position, cropped, twin); });
      places.tensors[position] = fit_array(image.tensor, input);
      notes.push_back(fmt::format("{}: {}", argument.value, image.steps));
    } else {
      refuse_known_kind(bytes);
      stop(Code::invalid_input, "this is not a .npy or .npz file, a JPEG or a PNG");
    }
  });
}

// Names the images and sounds that are left out, which the user meant to be samples.
std::vector<std::filesystem::path> sample_files(const std::string& folder) {
  auto files = files_in(folder, {".npy", ".npz", ".jpg", ".jpeg", ".png"});
  const auto others = files_in(folder, {".webp", ".tif", ".tiff", ".bmp", ".gif", ".heic", ".avif", ".jxl",
                                        ".jp2", ".ppm", ".pgm", ".wav", ".flac", ".mp3", ".ogg", ".m4a"});
  std::string left_out;
  if (!others.empty()) {
    const Result<bool> first = attempt([&] {
      refuse_known_kind(read_part(others[0], 0, bytes_to_tell_kind));
      return true;
    });
    left_out = fmt::format("skipped {} file{}, such as {}{}", others.size(), others.size() == 1 ? "" : "s",
                           others[0].filename().string(), first ? "" : ": " + first.error().message);
  }
  if (files.empty()) {
    stop(Code::not_found, "{}: the folder holds no .npy, .npz, JPEG or PNG file{}{}", folder,
         left_out.empty() ? "" : "; ", left_out);
  }
  if (!left_out.empty()) print_warning(fmt::format("{}: {}", folder, left_out));
  return files;
}

// Each sample's arguments: folders give one file each, in order of name, and other arguments repeat.
std::vector<std::vector<Assignment>> expand_folders(const std::vector<Assignment>& arguments) {
  std::vector<std::vector<Assignment>> samples;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& folder = arguments[i].value;
    if (parse_reals(folder) || !is_folder(folder)) continue;
    const auto files = sample_files(folder);
    if (samples.empty()) samples.assign(files.size(), arguments);
    if (files.size() != samples.size()) {
      stop(Code::invalid_input, "{}: the folder holds {} samples, and an earlier one {}", folder,
           files.size(), samples.size());
    }
    for (size_t sample = 0; sample < files.size(); ++sample)
      samples[sample][i].value = files[sample].string();
  }
  if (samples.empty() && !arguments.empty()) samples.push_back(arguments);
  return samples;
}

}  // namespace

std::optional<size_t> position_of(const std::string& name, const std::vector<TensorInfo>& tensors,
                                  std::string_view kind) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].name == name) return i;
  }
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (fmt::format("{}{}", kind, i) == name) return i;
  }
  return {};
}

void check_unnamed(const std::vector<std::string>& names, const std::vector<TensorInfo>& tensors,
                   std::string_view kind) {
  bool in_order = true;
  std::string listed;
  for (size_t i = 0; i < names.size(); ++i) {
    in_order = in_order && (names[i].empty() || names[i] == fmt::format("arr_{}", i));
    if (i < 20) listed += fmt::format("{}{}", i == 0 ? "" : ", ", names[i]);
  }
  if (in_order || names.size() == 1) return;
  stop(
      Code::invalid_input,
      "the arrays are named {}, and the model's {}s are {}. Save them under those names, or with no names to "
      "give them in order, as np.savez(path, a, b) does",
      listed, kind, listing_of(tensors));
}

void refuse_known_kind(std::string_view start) {
  using enum FileKind::Family;
  const std::optional<FileKind> kind = kind_of_file(start);
  if (!kind) return;
  const char* advice = kind->family == image     ? "Convert it to PNG or JPEG"
                       : kind->family == sound   ? "Save the samples or features that the model takes as .npy"
                       : kind->family == video   ? "Save its frames as PNG or JPEG"
                       : kind->family == archive ? kind->advice
                                                 : "An input is a .npy or .npz file, a JPEG or a PNG";
  stop(Code::invalid_input, "this is {}, which sprat does not take as an input. {}", kind->name, advice);
}

std::string type_text(const TensorInfo& tensor) {
  const auto& codes = tensor.quantization;
  return fmt::format("{} {}{}", name_of(tensor.dtype), to_string(tensor.shape),
                     codes ? fmt::format(", scale {}, zero point {}", codes->scale, codes->zero_point) : "");
}

std::vector<Shape> chosen_shapes(const measure::Subject& subject) {
  return subject.options().shapes.empty() ? std::vector<Shape>() : take(measure::input_shapes(subject));
}

std::vector<Assignment> parse_arguments(const std::vector<std::string>& arguments) {
  std::vector<Assignment> parsed;
  for (const std::string& argument : arguments) parsed.push_back(parse_argument(argument));
  std::stable_partition(parsed.begin(), parsed.end(),
                        [](const Assignment& each) { return !each.name.empty(); });
  return parsed;
}

std::vector<Tensor> read_inputs(const std::vector<Assignment>& arguments, const measure::Subject& subject,
                                const ImageOptions& image_options, Notes& notes, const Twin& twin) {
  const std::vector<TensorInfo>& infos = subject.method().inputs;
  Places places(infos, "input");
  for (const Assignment& argument : arguments)
    read_input(argument, subject, image_options, twin, places, notes);
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < infos.size(); ++i) {
    if (!places.tensors[i]) {
      stop(Code::invalid_input, "{}: input '{}' is missing. Give one -i for each of: {}",
           subject.path().string(), infos[i].name, places.listing());
    }
    inputs.push_back(*places.tensors[i]);
  }
  narrow_doubles_if_refused(subject, inputs, notes);
  return inputs;
}

measure::Samples samples_from(const Options& options) {
  const auto samples = expand_folders(parse_arguments(options.inputs));
  const auto printed = std::make_shared<std::set<std::string>>();
  const auto twins = std::make_shared<std::map<std::string, Model>>();
  const auto read = [samples, printed, twins, options](size_t index, const measure::Subject& subject) {
    const Twin twin = [&] {
      const std::string& path = subject.path() == options.model ? options.other_model : options.model;
      if (!twins->contains(path)) twins->emplace(path, take(Model::load(path, options.subject.load)));
      return twins->at(path);
    };
    return attempt([&] {
      Notes notes;
      std::vector<Tensor> inputs = read_inputs(samples[index], subject, options.image, notes,
                                               options.other_model.empty() ? Twin() : twin);
      for (const std::string& note : notes) {
        if (index == 0 && printed->insert(note).second) print_note(note);
      }
      return inputs;
    });
  };
  return {samples.size(), read};
}

std::vector<std::optional<Tensor>> read_expected(const std::vector<std::string>& arguments,
                                                 const MethodInfo& method) {
  Places places(method.outputs, "output");
  for (const Assignment& argument : parse_arguments(arguments)) {
    const std::string bytes = read_file(argument.value);
    naming(argument.value, [&] {
      const auto unchanged = [](const Tensor& array, const TensorInfo&) { return array; };
      if (is_npz(bytes)) {
        const std::string note = places.fill_from_archive(decode_npz(bytes), argument.name, unchanged);
        if (!note.empty()) print_note(fmt::format("{}: {}", argument.value, note));
        return;
      }
      const size_t position = places.claim(argument.name);
      places.tensors[position] = decode_npy(bytes);
    });
  }
  return places.tensors;
}

}  // namespace sprat::cli
