// `sprat._core`: the engine for the Python package, which makes every array dense and of the right dtype.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <mutex>

#include "sprat/sprat.h"

namespace nb = nanobind;

namespace sprat {
namespace {

using Array = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using Paths = std::vector<std::filesystem::path>;

nb::object text(std::string_view bytes) {
  return nb::steal(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "backslashreplace"));
}

// Needs the GIL.
[[noreturn]] void raise_error(const Error& error) {
  const nb::object type = nb::module_::import_("sprat._types").attr("Error");
  PyErr_SetObject(type.ptr(), type(text(error.message), name_of(error.code)).ptr());
  throw nb::python_error();
}

template <class Work>
auto without_gil(const Work& work) {
  auto result = [&] {
    const nb::gil_scoped_release released;
    return work();
  }();
  if (!result) raise_error(result.error());
  return *std::move(result);
}

nb::dlpack::dtype dlpack_type(DType dtype) {
  using Kind = nb::dlpack::dtype_code;
  const bool is_signed =
      dtype == DType::int8 || dtype == DType::int16 || dtype == DType::int32 || dtype == DType::int64;
  Kind kind = is_float(dtype) ? Kind::Float : is_signed ? Kind::Int : Kind::UInt;
  if (dtype == DType::bfloat16) kind = Kind::Bfloat;
  if (dtype == DType::boolean) kind = Kind::Bool;
  return {static_cast<uint8_t>(kind), static_cast<uint8_t>(bit_width(dtype)), 1};
}

Tensor borrow(const Array& array) {
  int64_t number = 0;
  while (number < static_cast<int64_t>(DType::uint4) && dlpack_type(DType{number}) != array.dtype()) ++number;
  if (DType{number} == DType::uint4 || array.ndim() > Shape::max_rank)
    raise_error(
        {Code::invalid_input, "sprat takes arrays of real numbers or booleans, with 8 dimensions at most"});
  return Tensor::borrow(DType{number}, Shape(std::span(array.shape_ptr(), array.ndim())),
                        const_cast<void*>(array.data()));
}

// NumPy has no bfloat16. Any other output needs no copy: the session leaves it alone while it is shared.
Result<Tensor> for_numpy(const Tensor& tensor) {
  return tensor.dtype() == DType::bfloat16 ? tensor.to(DType::float32) : Result<Tensor>(tensor);
}

nb::object as_numpy(const Tensor& tensor) {
  size_t shape[Shape::max_rank] = {};
  std::ranges::copy(tensor.shape(), shape);
  const nb::capsule owner(new Tensor(tensor), [](void* kept) noexcept { delete static_cast<Tensor*>(kept); });
  return nb::cast(nb::ndarray<nb::numpy>(tensor.data(), tensor.shape().rank(), shape, owner, nullptr,
                                         dlpack_type(tensor.dtype())));
}

nb::list describe(const std::vector<TensorInfo>& infos) {
  nb::list list;
  for (const TensorInfo& info : infos) {
    nb::object coding = nb::none();
    if (const auto& known = info.quantization)
      coding = nb::make_tuple(known->scale, known->zero_point, known->quant_min, known->quant_max);
    const std::vector<int64_t> shape(info.shape.begin(), info.shape.end());
    list.append(nb::make_tuple(text(info.name), name_of(info.dtype), shape, info.dynamic, coding));
  }
  return list;
}

std::atomic<int> forks = 0;

// A model and its session. Calls from several threads take turns.
class Runner {
 public:
  Runner(Model model, int threads, std::string_view isa, bool fp16)
      : model_(std::move(model)), options_{.threads = threads, .isa = parse_isa(isa), .fp16 = fp16} {
    if (!isa.empty() && !options_.isa)
      raise_error({Code::invalid_option, "'" + std::string(isa) + "' is no instruction set"});
    live();
  }
  Runner(Runner&&) = default;
  ~Runner() { abandon_if_forked(); }

  const ModelInfo& info() const { return model_.info(); }
  const Session& session() { return live().session; }

  nb::list run(const nb::list& arrays, std::string_view method) {
    std::vector<Array> held;
    std::vector<Tensor> inputs;
    for (const nb::handle array : arrays) {
      if (!nb::try_cast(array, held.emplace_back(), false))
        raise_error({Code::invalid_input, "an input is not an array of numbers on the CPU"});
      inputs.push_back(borrow(held.back()));
    }
    Live& own = live();
    nb::list outputs;
    for (const Tensor& output : without_gil([&] { return run_and_keep(own, inputs, method); }))
      outputs.append(as_numpy(output));
    return outputs;
  }

  void reset_state() {
    Live& own = live();
    const nb::gil_scoped_release released;
    const std::lock_guard lock(own.mutex);
    own.session.reset_state();
  }

 private:
  struct Live {
    Session session;
    int born = forks;
    std::mutex mutex = {};
  };

  static Result<std::vector<Tensor>> run_and_keep(Live& own, std::span<const Tensor> inputs,
                                                  std::string_view method) {
    const std::lock_guard lock(own.mutex);
    const auto outputs = own.session.run(inputs, method);
    if (!outputs) return outputs.error();
    std::vector<Tensor> copies;
    for (const Tensor& output : *outputs) {
      const Result<Tensor> copy = for_numpy(output);
      if (!copy) return copy.error();
      copies.push_back(*copy);
    }
    return copies;
  }

  // A forked child has none of the session's threads, so it can neither use the session nor destroy it.
  void abandon_if_forked() {
    if (live_ && live_->born != forks) static_cast<void>(live_.release());
  }

  Live& live() {
    abandon_if_forked();
    if (!live_) {
      Result<Session> session = Session::create(model_, options_);
      if (!session) raise_error(session.error());
      live_.reset(new Live{*std::move(session)});
    }
    return *live_;
  }

  Model model_;
  SessionOptions options_;
  std::unique_ptr<Live> live_;
};

LoadOptions load_options(const Paths& data, const nb::dict& keywords) {
  LoadOptions options = {.data_files = data};
  const auto set = [&]<class Number>(const char* key, Number& limit) {
    if (keywords.contains(key) && !(nb::try_cast(keywords[key], limit) && limit >= 1))
      raise_error(
          {Code::invalid_option, std::string(key) + " must be a whole number from 1 on, and not too large"});
  };
  set("list_length", options.list_length);
  set("max_nodes", options.limits.max_nodes);
  set("max_bytes", options.limits.max_bytes);
  set("max_operations", options.limits.max_operations);
  set("max_nesting", options.limits.max_nesting);
  set("max_cached_plans", options.limits.max_cached_plans);
  if (std::string_view name; keywords.contains("rounding")) {
    if (!nb::try_cast(keywords["rounding"], name) || !parse_rounding(name))
      raise_error({Code::invalid_option, "rounding must be 'litert' or 'tflite-micro'"});
    options.rounding = *parse_rounding(name);
  }
  return options;
}

Runner from_path(const std::filesystem::path& path, const Paths& data, const nb::dict& keywords, int threads,
                 std::string_view isa, bool fp16) {
  const LoadOptions options = load_options(data, keywords);
  return {without_gil([&] { return Model::load(path, options); }), threads, isa, fp16};
}

Runner from_bytes(const nb::bytes& bytes, const Paths& data, const nb::dict& keywords, int threads,
                  std::string_view isa, bool fp16) {
  const LoadOptions options = load_options(data, keywords);
  const std::span content(reinterpret_cast<const std::byte*>(bytes.c_str()), bytes.size());
  return {without_gil([&] { return Model::load_from_memory(content, options); }), threads, isa, fp16};
}

nb::list methods_of(const Runner& runner) {
  nb::list methods;
  for (const MethodInfo& method : runner.info().methods)
    methods.append(nb::make_tuple(text(method.name), describe(method.inputs), describe(method.outputs)));
  return methods;
}

}  // namespace
}  // namespace sprat

NB_MODULE(_core, module) {
  using namespace sprat;
  pthread_atfork(nullptr, nullptr, [] { ++forks; });
  module.attr("version") = version();
  module.def("from_path", from_path);
  module.def("from_bytes", from_bytes);
  nb::class_<Runner>(module, "Runner")
      .def("run", &Runner::run)
      .def("reset_state", &Runner::reset_state)
      .def("methods", methods_of)
      .def("format", [](const Runner& runner) { return text(runner.info().format); })
      .def("isa", [](Runner& runner) { return name_of(runner.session().isa()); })
      .def("fp16", [](Runner& runner) { return runner.session().fp16(); })
      .def("threads", [](Runner& runner) { return runner.session().threads(); });
}
