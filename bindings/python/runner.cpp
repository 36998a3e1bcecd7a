// Loading and running.
#include <nanobind/stl/optional.h>

#include "core.h"

namespace sprat::python {
namespace {

std::vector<Tensor> borrow_all(const nb::list& arrays, std::vector<Array>& held) {
  std::vector<Tensor> tensors;
  held.reserve(arrays.size());
  tensors.reserve(arrays.size());
  for (const nb::handle array : arrays) tensors.push_back(borrow(array, held));
  return tensors;
}

// NumPy has no bfloat16. Any other output needs no copy: the session leaves it alone while it is shared.
Result<std::vector<Tensor>> for_numpy(const Result<std::span<const Tensor>>& outputs) {
  if (!outputs) return outputs.error();
  std::vector<Tensor> kept(outputs->begin(), outputs->end());
  for (Tensor& output : kept) {
    if (output.dtype() != DType::bfloat16) continue;
    const Result<Tensor> wide = output.to(DType::float32);
    if (!wide) return wide.error();
    output = *wide;
  }
  return kept;
}

nb::list describe(const std::vector<TensorInfo>& infos) {
  nb::list list;
  for (const TensorInfo& info : infos) {
    nb::object coding = nb::none();
    if (const auto& known = info.quantization)
      coding = nb::make_tuple(known->scale, known->zero_point, known->quant_min, known->quant_max);
    nb::list names;
    for (const std::string& name : info.dimension_names) names.append(text(name));
    list.append(nb::make_tuple(text(info.name), name_of(info.dtype), sizes_of(info.shape), info.dynamic,
                               coding, names));
  }
  return list;
}

Runner from_path(const std::filesystem::path& path, const Paths& data, const nb::dict& keywords, int threads,
                 std::string_view isa, bool fp16) {
  const LoadOptions options = load_options(data, keywords);
  return {without_gil([&] { return Model::load(path, options); }), session_options(threads, isa, fp16)};
}

Runner from_bytes(const nb::bytes& bytes, const Paths& data, const nb::dict& keywords, int threads,
                  std::string_view isa, bool fp16) {
  const LoadOptions options = load_options(data, keywords);
  const std::span content(reinterpret_cast<const std::byte*>(bytes.c_str()), bytes.size());
  return {without_gil([&] { return Model::load_from_memory(content, options); }),
          session_options(threads, isa, fp16)};
}

nb::list methods_of(const Runner& runner) {
  nb::list methods;
  for (const MethodInfo& method : runner.model().info().methods)
    methods.append(nb::make_tuple(text(method.name), describe(method.inputs), describe(method.outputs)));
  return methods;
}

const MethodInfo& method_of(const Runner& runner, std::string_view name) {
  const Result<const MethodInfo*> method = runner.model().method(name);
  if (!method) raise_error(method.error());
  return **method;
}

void check_runnable(const Runner& runner, std::string_view method) {
  if (const std::optional<Error>& blocker = method_of(runner, method).blocker)
    raise_error({blocker->code, runner.model().info().source + ": " + blocker->message});
}

nb::list operators_of(const Runner& runner, std::string_view method) {
  nb::list names;
  for (const auto& [name, count] : method_of(runner, method).operators) names.append(text(name));
  return names;
}

// Another session of the same model, which shares its packed weights.
Runner another(const Runner& runner, std::optional<uint64_t> seed) {
  SessionOptions options = runner.options();
  options.seed = seed;
  return {runner.model(), options};
}

}  // namespace

Runner::Runner(Model model, const SessionOptions& options) : model_(std::move(model)), options_(options) {
  live();
}

nb::list Runner::run(const nb::list& arrays, std::string_view method) {
  std::vector<Array> held;
  const std::vector<Tensor> inputs = borrow_all(arrays, held);
  Live& own = live();
  const std::vector<Tensor> results = without_gil([&] {
    const std::lock_guard lock(own.mutex);
    return for_numpy(own.session.run(inputs, method));
  });
  nb::list outputs;
  for (const Tensor& output : results) outputs.append(as_numpy(output));
  return outputs;
}

nb::list Runner::output_shapes(const nb::list& arrays, std::string_view method) {
  std::vector<Array> held;
  const std::vector<Tensor> inputs = borrow_all(arrays, held);
  Live& own = live();
  const PlanInfo plan = without_gil([&] {
    const std::lock_guard lock(own.mutex);
    return own.session.describe(inputs, method);
  });
  nb::list shapes;
  for (const int node : plan.imported.outputs)
    shapes.append(sizes_of(plan.imported.nodes[static_cast<size_t>(node)].shape));
  return shapes;
}

void Runner::reset_state() {
  Live& own = live();
  const nb::gil_scoped_release released;
  const std::lock_guard lock(own.mutex);
  own.session.reset_state();
}

// A forked child can neither use the session nor destroy it.
void Runner::abandon_if_forked() {
  if (live_ && live_->born != fork_count()) static_cast<void>(live_.release());
}

Runner::Live& Runner::live() {
  abandon_if_forked();
  if (!live_) {
    Result<Session> session = Session::create(model_, options_);
    if (!session) raise_error(session.error());
    live_.reset(new Live{*std::move(session)});
  }
  return *live_;
}

void bind_runner(nb::module_& module) {
  module.def("from_path", from_path);
  module.def("from_bytes", from_bytes);
  nb::class_<Runner>(module, "Runner")
      .def("run", &Runner::run)
      .def("output_shapes", &Runner::output_shapes)
      .def("reset_state", &Runner::reset_state)
      .def("another", another, nb::arg("seed").none())
      .def("methods", methods_of)
      .def("check_runnable", check_runnable)
      .def("operators", operators_of)
      .def("format", [](const Runner& runner) { return text(runner.model().info().format); })
      .def("isa", [](Runner& runner) { return name_of(runner.session().isa()); })
      .def("fp16", [](Runner& runner) { return runner.session().fp16(); })
      .def("threads", [](Runner& runner) { return runner.session().threads(); });
}

}  // namespace sprat::python
