#include "data/inputs.h"

#include <algorithm>

#include "base/failure.h"
#include "data/files.h"
#include "data/fit_input.h"
#include "data/image.h"
#include "data/npy.h"
#include "data/preprocess.h"
#include "data/source.h"

namespace sprat::data {
namespace {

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
      fail(Code::invalid_input, "this is one {} too many. The model's are: {}", kind_, listing());
    }
    const std::optional<size_t> position = position_of(name, infos_, kind_);
    if (!position)
      fail(Code::invalid_input, "no {} is named '{}'. The model's are: {}", kind_, name, listing());
    if (tensors[*position]) fail(Code::invalid_input, "{} '{}' is given twice", kind_, name);
    return *position;
  }

  // Arrays go by their names, and others are ignored. With `name`, the archive fills only that place. Returns
  // a note if the arrays went in order instead.
  template <class Fit>
  std::string fill_from_archive(const std::vector<NamedArray>& arrays, const std::string& name, Fit fit) {
    const auto fill = [&](const NamedArray& array, size_t position) {
      tensors[position] = at_place(array.name, [&] { return fit(unwrap(array.tensor), infos_[position]); });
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
      fail(Code::invalid_input, "none of its {} arrays is named '{}'", arrays.size(), name);
    check_unnamed(names, infos_, kind_);
    std::string note;
    for (const NamedArray& array : arrays) {
      const size_t position = at_place(array.name, [&] { return claim(name); });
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

// The range of an input that has `shape`, beside those that have been read.
std::optional<RealRange> range_of_input(const measure::Subject& subject, const Places& places,
                                        size_t position, const Shape& shape,
                                        std::span<const Model> compared) {
  std::vector<Shape> shapes = unwrap(measure::input_shapes(subject));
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
    return ranges && position < ranges->size() ? (*ranges)[position] : std::nullopt;
  };
  std::optional<RealRange> range = range_in(subject.model());
  for (const Model& model : compared) {
    if (!range && &model.info() != &subject.model().info()) range = range_in(model);
  }
  return range;
}

void narrow_doubles_if_refused(const measure::Subject& subject, std::vector<Tensor>& inputs, const Log& log) {
  const std::vector<TensorInfo>& infos = subject.method().inputs;
  std::vector<size_t> doubles;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (infos[i].undeclared() && inputs[i].dtype() == DType::float64) doubles.push_back(i);
  }
  // In a session of its own, so that the subject's first run still plans.
  const auto try_out = [&](const std::vector<Tensor>& given) {
    return unwrap(Session::create(subject.model(), {.threads = 1})).describe(given, subject.method().name);
  };
  if (doubles.empty()) return;
  const Result<PlanInfo> as_given = try_out(inputs);
  if (as_given) return;
  std::vector<Tensor> narrowed = inputs;
  for (const size_t i : doubles) narrowed[i] = fit_array(inputs[i], infos[i], log);
  // What fails for another cause must not be blamed on the conversion.
  if (as_given.error().code == Code::unsupported && !try_out(narrowed)) return;
  inputs = std::move(narrowed);
  for (const size_t i : doubles)
    log.note(fmt::format("{}: float64 is converted to {}", infos[i].name, name_of(inputs[i].dtype())));
}

// What reading one sample needs at every step.
struct Reading {
  const measure::Subject& subject;
  const ImageOptions& image;
  const Log& log;
  std::span<const Model> compared;
};

Tensor read_numbers(const Source& source, const TensorInfo& input, const Shape& shape, const Log& log) {
  if (is_present(source.place))
    log.warn_once(source.place,
                  fmt::format("{0} is taken as a number. For the file, write ./{0}", source.place));
  Tensor filled = literal_input(source.place, input, shape, log);
  if (filled.elements() > 1 && source.place.find(',') == std::string::npos)
    log.note(fmt::format("{}: every element of {} is {}", input.name, filled.shape(), source.place));
  return filled;
}

void read_input(const Source& source, const Reading& reading, Places& places) {
  const measure::Subject& subject = reading.subject;
  const Log& log = reading.log;
  const bool literal = std::holds_alternative<Source::Numbers>(source.content);
  const Tensor* array = std::get_if<Tensor>(&source.content);
  const std::string bytes = literal ? std::string() : read_bytes(source);
  // An input of no declared type takes float64 if the model can compute with it, which is found out last.
  const auto fit = [&](const Tensor& given, const TensorInfo& input) {
    return input.undeclared() ? given : fit_array(given, input, log);
  };
  at_place(literal ? "-i " + source.place.substr(0, 40) : source.place, [&] {
    if (is_archive(source, bytes)) {
      const std::string note = places.fill_from_archive(read_archive(source, bytes), source.name, fit);
      if (!note.empty()) log.note(fmt::format("{}: {}", source.place, note));
      return;
    }
    const size_t position = places.claim(source.name);
    const TensorInfo& input = subject.method().inputs[position];
    const Shape shape = unwrap(measure::input_shapes(subject))[position];
    if (literal) {
      places.tensors[position] = read_numbers(source, input, shape, log);
    } else if (array != nullptr || is_npy(bytes)) {
      places.tensors[position] = fit(array != nullptr ? *array : decode_npy(bytes), input);
    } else if (is_image(bytes)) {
      const PreparedImage image =
          prepare_image(bytes, input, shape, reading.image, [&](const Shape& cropped) {
            return range_of_input(subject, places, position, cropped, reading.compared);
          });
      places.tensors[position] = fit_array(image.tensor, input, log);
      log.note(fmt::format("{}: {}", source.place, image.steps));
    } else {
      refuse_known_kind(bytes);
      fail(Code::invalid_input, "this is not a .npy or .npz file, a JPEG or a PNG");
    }
  });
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
  fail(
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
  fail(Code::invalid_input, "this is {}, which sprat does not take as an input. {}", kind->name, advice);
}

std::string type_text(const TensorInfo& tensor) {
  const auto& codes = tensor.quantization;
  return fmt::format("{} {}{}", name_of(tensor.dtype), to_string(tensor.shape),
                     codes ? fmt::format(", scale {}, zero point {}", codes->scale, codes->zero_point) : "");
}

std::vector<Shape> chosen_shapes(const measure::Subject& subject) {
  return subject.options().shapes.empty() ? std::vector<Shape>() : unwrap(measure::input_shapes(subject));
}

std::vector<Tensor> read_sample(const Sample& sample, const measure::Subject& subject,
                                const ImageOptions& image, const Log& log, std::span<const Model> compared) {
  const std::vector<TensorInfo>& infos = subject.method().inputs;
  Places places(infos, "input");
  for (const Source& source : named_first(sample))
    read_input(source, {subject, image, log, compared}, places);
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < infos.size(); ++i) {
    if (!places.tensors[i]) {
      fail(Code::invalid_input, "{}: input '{}' is missing. Give one -i for each of: {}",
           subject.path().string(), infos[i].name, places.listing());
    }
    inputs.push_back(*places.tensors[i]);
  }
  narrow_doubles_if_refused(subject, inputs, log);
  return inputs;
}

Result<std::vector<Tensor>> read_inputs(const Sample& sample, const measure::Subject& subject,
                                        const ImageOptions& image, const Log& log) {
  return guarded({}, [&] { return read_sample(sample, subject, image, log); });
}

std::vector<std::optional<Tensor>> read_expected(const std::vector<Source>& sources, const MethodInfo& method,
                                                 const Log& log) {
  Places places(method.outputs, "output");
  for (const Source& source : named_first(sources)) {
    const std::string bytes = read_bytes(source);
    at_place(source.place, [&] {
      const auto unchanged = [](const Tensor& array, const TensorInfo&) { return array; };
      if (is_npz(bytes)) {
        const std::string note = places.fill_from_archive(decode_npz(bytes), source.name, unchanged);
        if (!note.empty()) log.note(fmt::format("{}: {}", source.place, note));
        return;
      }
      const size_t position = places.claim(source.name);
      places.tensors[position] = decode_npy(bytes);
    });
  }
  return places.tensors;
}

}  // namespace sprat::data
