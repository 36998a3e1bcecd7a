#include "inputs.h"

#include <algorithm>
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

  // Arrays go by their names, and others are ignored. If no name fits, they go in order.
  template <class Fit>
  void fill_from_archive(const std::vector<NamedArray>& arrays, const std::string& name, Fit fit) {
    const auto fits = [&](const NamedArray& array) {
      const std::optional<size_t> position = position_of(array.name, infos_, kind_);
      return position && (name.empty() ? !tensors[*position] : position == position_of(name, infos_, kind_));
    };
    const bool by_name = std::any_of(arrays.begin(), arrays.end(), fits);
    for (const NamedArray& array : arrays) {
      if (by_name && !fits(array)) continue;
      naming(array.name, [&] {
        const size_t position = claim(by_name ? array.name : name);
        tensors[position] = fit(take(array.tensor), infos_[position]);
      });
    }
  }

  std::string listing() const {
    std::string text;
    for (const TensorInfo& info : infos_) {
      text += fmt::format("{}{} ({} {})", text.empty() ? "" : ", ", info.name, name_of(info.dtype),
                          to_string(info.shape));
    }
    return text.empty() ? "none" : text;
  }

  std::vector<std::optional<Tensor>> tensors;

 private:
  const std::vector<TensorInfo>& infos_;
  const char* kind_;
};

using Notes = std::vector<std::string>;

void read_input(const Assignment& argument, const measure::Subject& subject,
                const ImageOptions& image_options, Places& places, Notes& notes) {
  const bool literal = parse_reals(argument.value).has_value();
  const std::string bytes = literal ? std::string() : read_file(argument.value);
  naming(literal ? "-i " + argument.value.substr(0, 40) : argument.value, [&] {
    if (is_npz(bytes)) return places.fill_from_archive(decode_npz(bytes), argument.name, fit_array);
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
      places.tensors[position] = fit_array(decode_npy(bytes), input);
    } else if (is_image(bytes)) {
      const PreparedImage image = prepare_image(bytes, input, shape, image_options);
      places.tensors[position] = fit_array(image.tensor, input);
      notes.push_back(fmt::format("{}: {}", argument.value, image.steps));
    } else {
      stop(Code::invalid_input, "this is not a .npy or .npz file, a JPEG or a PNG");
    }
  });
}

// Each sample's arguments: folders give one file each, in order of name, and other arguments repeat.
std::vector<std::vector<Assignment>> expand_folders(const std::vector<Assignment>& arguments) {
  std::vector<std::vector<Assignment>> samples;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& folder = arguments[i].value;
    if (parse_reals(folder) || !is_folder(folder)) continue;
    const auto files = files_in(folder, {".npy", ".npz", ".jpg", ".jpeg", ".png"});
    if (files.empty()) stop(Code::not_found, "{}: the folder holds no .npy, .npz, JPEG or PNG file", folder);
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
                                const ImageOptions& image_options, Notes& notes) {
  const std::vector<TensorInfo>& infos = subject.method().inputs;
  Places places(infos, "input");
  for (const Assignment& argument : arguments) read_input(argument, subject, image_options, places, notes);
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < infos.size(); ++i) {
    if (!places.tensors[i]) {
      stop(Code::invalid_input, "{}: input '{}' is missing. Give one -i for each of: {}",
           subject.path().string(), infos[i].name, places.listing());
    }
    inputs.push_back(*places.tensors[i]);
  }
  return inputs;
}

measure::Samples samples_from(const Options& options) {
  const auto samples = expand_folders(parse_arguments(options.inputs));
  const auto printed = std::make_shared<std::set<std::string>>();
  const auto read = [samples, printed, image_options = options.image](size_t index,
                                                                      const measure::Subject& subject) {
    return attempt([&] {
      Notes notes;
      std::vector<Tensor> inputs = read_inputs(samples[index], subject, image_options, notes);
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
      if (is_npz(bytes)) return places.fill_from_archive(decode_npz(bytes), argument.name, unchanged);
      const size_t position = places.claim(argument.name);
      places.tensors[position] = decode_npy(bytes);
    });
  }
  return places.tensors;
}

}  // namespace sprat::cli
