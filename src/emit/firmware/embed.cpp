#include "sprat/embed.h"

#include <algorithm>

#include "api/check_inputs.h"
#include "api/model_impl.h"
#include "emit/firmware/c_text.h"
#include "emit/firmware/files.h"
#include "emit/firmware/int8_io.h"
#include "emit/unroll.h"
#include "import/lower/fourier.h"
#include "ops/fourier.h"
#include "passes/optimize.h"
#include "passes/rewrite.h"

namespace sprat {
namespace {

constexpr const char* core_names[] = {"generic", "cortex-m4", "cortex-m55"};

std::string name_for(const ModelInfo& model, const EmbedOptions& options) {
  if (options.name.empty()) return emit::identifier_from(std::filesystem::path(model.source).stem().string());
  if (!emit::is_identifier(options.name)) {
    fail(Code::invalid_option,
         "the name '{}' must be a letter and then up to 63 letters, digits or underscores",
         printable(options.name));
  }
  return options.name;
}

void require_fixed_shape(const TensorInfo& tensor) {
  if (!tensor.undeclared() && std::ranges::all_of(tensor.shape, [](int64_t dim) { return dim >= 0; })) return;
  fail(Code::invalid_option,
       "'{}' has the open shape {}, and firmware needs a fixed one. Give it with --shape",
       printable(tensor.name), tensor.shape);
}

class Embedder {
 public:
  Embedder(const Model& model, const EmbedOptions& options)
      : model_(Model::Impl::of(model)),
        options_(options),
        method_index_(model_.method_index(options.method)),
        method_(model.info().methods[method_index_]),
        firmware_{.name = name_for(model.info(), options)} {}

  Firmware run() {
    describe_tensors();
    if (!options_.header_only) {
      add_sources();
    } else if (options_.int8_io || options_.max_ram || !options_.input_shapes.empty()) {
      fail(Code::invalid_option,
           "a header alone describes the file as it is: it takes no shapes, RAM limit or int8 option");
    } else {
      std::ranges::for_each(firmware_.outputs, require_fixed_shape);
      firmware_.files = {emit::header_file(firmware_, nullptr)};
    }
    return std::move(firmware_);
  }

 private:
  void warn(const TensorInfo& tensor, std::string_view text) {
    firmware_.warnings.push_back(fmt::format("'{}' {}", printable(tensor.name), text));
  }

  void describe_tensors() {
    const auto describe = [&](const TensorInfo& tensor) {
      if (!tensor.quantization && !tensor.quantization_note.empty())
        warn(tensor, "gets no scale and no helpers: " + tensor.quantization_note);
      return FirmwareTensor{tensor};
    };
    for (const TensorInfo& input : method_.inputs) firmware_.inputs.push_back(describe(input));
    for (const TensorInfo& output : method_.outputs) firmware_.outputs.push_back(describe(output));
    const std::vector<Shape>& shapes = options_.input_shapes;
    if (!shapes.empty() && shapes.size() != method_.inputs.size())
      fail(Code::invalid_option, "there are {} shapes for {} inputs", shapes.size(), method_.inputs.size());
    for (size_t i = 0; i < method_.inputs.size(); ++i) {
      FirmwareTensor& input = firmware_.inputs[i];
      if (!shapes.empty()) {
        check_input_shape(input, shapes[i]);
        input.shape = shapes[i];
        input.dynamic = false;
      } else if (input.dynamic) {
        input.shape = method_.default_shapes[i];
        warn(input,
             fmt::format("is fixed at its {} shape, {}",
                         input.shape == method_.inputs[i].shape ? "largest" : "example's", input.shape));
      }
      require_fixed_shape(input);
      input.dynamic = false;
    }
  }

  void trace(Graph& graph) const {
    if (method_.blocker) {
      const char* hint =
          method_.delegates.empty() ? "" : "\nFor firmware that runs the file on an NPU, use --header-only";
      fail(method_.blocker->code, "{}{}", method_.blocker->message, hint);
    }
    for (const FirmwareTensor& input : firmware_.inputs) graph.input({input.dtype, input.shape});
    try {
      model_.imported.tracers[method_index_](graph);
    } catch (const NeedsValue& needs) {
      fail(Code::unsupported,
           "a shape or a branch depends on the values of '{}', so memory cannot be planned ahead. Export the "
           "model with that value fixed, or each branch as a model of its own",
           printable(graph.layer_name(needs.value)));
    }
    require(graph.outputs.size() == firmware_.outputs.size(), "the method gives {} outputs, but declares {}",
            graph.outputs.size(), firmware_.outputs.size());
  }

  void use_int8_io(Graph& graph) {
    const auto convert = [&](std::vector<FirmwareTensor>& tensors, auto rewrite) {
      for (size_t i = 0; i < tensors.size(); ++i) {
        if (tensors[i].dtype != DType::float32) continue;
        tensors[i].quantization = rewrite(graph, i);
        if (tensors[i].quantization) {
          tensors[i].dtype = DType::int8;
        } else {
          warn(tensors[i], "stays float32, because the model computes on it in float");
        }
      }
    };
    convert(firmware_.inputs, emit::take_codes);
    convert(firmware_.outputs, emit::give_codes);
  }

  void add_sources() {
    Graph graph(model_.request.limits);
    trace(graph);
    emit::unroll_recurrent_layers(graph);
    passes::rewrite(graph, [](Value node) {
      return node.is(ops::fourier_op) ? lower::fourier_as_product(node) : Value();
    });
    optimize(graph, {.activation_codes = DType::int8, .language_kernels = false, .fixed_point_layers = true});
    if (options_.int8_io) use_int8_io(graph);
    const firmware::Plan plan = firmware::make_plan(graph, options_.core, options_.max_ram);
    for (size_t i = 0; i < firmware_.inputs.size(); ++i) firmware_.inputs[i].offset = plan.input_offsets[i];
    for (size_t i = 0; i < firmware_.outputs.size(); ++i) {
      FirmwareTensor& output = firmware_.outputs[i];
      output.offset = plan.output_offsets[i];
      output.shape = graph.outputs[i].shape();
      output.dtype = graph.outputs[i].dtype();
      output.dynamic = false;
    }
    firmware_.arena_bytes = plan.arena_bytes;
    firmware_.least_arena_bytes = plan.least_arena_bytes;
    firmware_.constant_bytes = plan.constants.size();
    firmware_.steps = plan.steps.size();
    for (const firmware::Kernel& kernel : plan.kernels) {
      if (std::ranges::count(firmware_.kernels, kernel.name) == 0)
        firmware_.kernels.emplace_back(kernel.name);
    }
    firmware_.files = emit::source_files(firmware_, plan, options_.core);
    firmware_.files.insert(firmware_.files.begin(), emit::header_file(firmware_, &plan));
  }

  const Model::Impl& model_;
  const EmbedOptions& options_;
  size_t method_index_;
  const MethodInfo& method_;
  Firmware firmware_;
};

}  // namespace

const char* name_of(Core core) { return core_names[static_cast<size_t>(core)]; }

std::optional<Core> parse_core(std::string_view name) {
  const auto* found = std::ranges::find(core_names, name);
  if (found == std::end(core_names)) return std::nullopt;
  return static_cast<Core>(found - core_names);
}

Result<Firmware> embed(const Model& model, const EmbedOptions& options) {
  return guarded(model.info().source, [&] { return Embedder(model, options).run(); });
}

}  // namespace sprat
