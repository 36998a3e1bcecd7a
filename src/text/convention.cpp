#include "text/convention.h"

#include <algorithm>

#include "api/model_impl.h"
#include "base/checked.h"
#include "base/failure.h"
#include "ops/ops.h"
#include "text/formats.h"
#include "text/kept_cache.h"
#include "text/model_settings.h"

namespace sprat::text {
namespace {

// Longer chunks are no faster, but need more memory and make cancelling slow.
constexpr int64_t longest_chunk = 128;
constexpr int64_t longest_context = int64_t{1} << 24;

bool holds_ids(const TensorInfo& input) { return input.dtype == DType::int64 || input.dtype == DType::int32; }

void require_possible_context(int64_t length, Code code) {
  if (length <= 0 || length > longest_context) fail(code, "a context of {} tokens is not possible", length);
}

// The same file and packed weights, with another face and tracer for one method.
Model with_method(const Model& model, const MethodInfo& method, Tracer tracer) {
  const Model::Impl& original = Model::Impl::of(model);
  auto changed = std::make_shared<Model::Impl>();
  changed->request = original.request;
  changed->weights = original.weights;
  changed->imported.info.source = original.imported.info.source;
  changed->imported.info.methods = {method};
  changed->imported.tracers = {[model, tracer = std::move(tracer)](Graph& graph) { tracer(graph); }};
  return Model::Impl::as_model(std::move(changed));
}

const Tracer& tracer_of(const Model& model, const MethodInfo& method) {
  const Model::Impl& impl = Model::Impl::of(model);
  return impl.imported.tracers[impl.method_index(method.name)];
}

bool has_row_for_each_position(const State& state, int64_t positions) {
  Value write = state.after;
  while (write && write.is(ops::view_op)) write = write.input(0);
  return !write || write == state.before || state.starts_at_random ||
         (write.is(ops::scatter_op) && write.attrs<IndexAttrs>().accumulate == 0 &&
          write.dims()[write.attrs<IndexAttrs>().axis].hint() >= positions);
}

void finish(Convention& convention, const MethodInfo& method, Tracer tracer) {
  convention.model = with_method(convention.model, method,
                                 [tracer = std::move(tracer), can_rewind = convention.can_rewind,
                                  positions = convention.context_length](Graph& graph) {
                                   tracer(graph);
                                   for (const State& state : graph.states)
                                     *can_rewind = *can_rewind && has_row_for_each_position(state, positions);
                                 });
}

// What a method without inputs gives, or nothing if there is none.
std::vector<int64_t> constants(const Model& model, std::string_view method) {
  const Result<const MethodInfo*> found = model.method(method);
  std::vector<int64_t> numbers;
  if (!found || !(*found)->inputs.empty()) return numbers;
  Session session = unwrap(Session::create(model, {.threads = 1}));
  for (const Tensor& output : unwrap(session.run({}, method))) {
    const Tensor integers = unwrap(output.to(DType::int64));
    std::ranges::copy(integers.values<int64_t>(), std::back_inserter(numbers));
  }
  return numbers;
}

void require_tokens_and_positions(const MethodInfo& method) {
  const std::vector<TensorInfo>& inputs = method.inputs;
  const auto takes_tokens = [](const Shape& shape) {
    return shape.rank() == 2 && shape[0] == 1 && shape[1] > 0;
  };
  if (inputs.empty() || inputs.size() > 2 || !std::ranges::all_of(inputs, holds_ids) ||
      !takes_tokens(inputs[0].shape) || (inputs.size() == 2 && inputs[1].shape.rank() != 1) ||
      method.outputs.empty() || !is_float(method.outputs[0].dtype)) {
    std::string found;
    for (const TensorInfo& input : inputs) found += fmt::format(", {} {}", input.dtype, input.shape);
    fail(
        Code::unsupported,
        "method '{}' is no language model, which takes integer tokens of shape 1xN and, if it has a cache, a "
        "vector of positions, and gives logits. In ONNX, it takes input_ids. This takes {}",
        printable(method.name), found.empty() ? "nothing" : found.substr(2));
  }
}

Convention by_position(const Model& model, const MethodInfo& method, std::optional<int64_t> wanted) {
  require_tokens_and_positions(method);
  const int64_t bound = method.inputs[0].shape[1];
  Convention convention = {model, {Role::tokens}};
  convention.has_cache = method.inputs.size() == 2;
  convention.fixed = !method.inputs[0].dynamic;
  convention.chunk = convention.has_cache && !convention.fixed ? std::min(bound, longest_chunk) : bound;
  int64_t length = bound;
  if (convention.has_cache) {
    convention.roles.push_back(method.inputs[1].shape[0] > 1 ? Role::positions : Role::first_position);
    std::vector<int64_t> stated = constants(model, "get_max_context_len");
    if (stated.empty()) stated = constants(model, "get_max_seq_len");
    if (stated.empty()) {
      fail(
          Code::unsupported,
          "the model does not say how long its cache is. Export it with the constant method get_max_seq_len");
    }
    length = stated[0];
  }
  require_possible_context(length, Code::invalid_model);
  require_possible_context(convention.chunk, Code::invalid_model);
  if (wanted > length) {
    fail(Code::invalid_option, "the model was exported for a context of {} tokens, and cannot hold {}",
         length, *wanted);
  }
  convention.context_length = wanted.value_or(length);
  for (const char* name : {"get_eos_ids", "get_eos_id"}) {
    for (const int64_t token : constants(model, name))
      convention.end_tokens.push_back(static_cast<Token>(token));
  }
  finish(convention, method, tracer_of(model, method));
  return convention;
}

std::optional<size_t> index_of(std::span<const TensorInfo> infos, std::string_view name) {
  const auto found = std::ranges::find(infos, name, &TensorInfo::name);
  return found == infos.end() ? std::nullopt : std::optional<size_t>(found - infos.begin());
}

Role role_of(const TensorInfo& input) {
  constexpr std::pair<std::string_view, Role> known[] = {
      {"input_ids", Role::tokens},          {"attention_mask", Role::mask},
      {"position_ids", Role::positions},    {"cache_position", Role::positions},
      {"use_cache_branch", Role::has_past}, {"num_logits_to_keep", Role::one},
      {"logits_to_keep", Role::one}};
  for (const auto& [name, role] : known) {
    if (input.name == name && input.shape.rank() <= 2) return role;
  }
  fail(Code::unsupported,
       "the model takes '{}' of shape {}, which is no input of a decoder for text alone. Export it for the "
       "task text-generation-with-past",
       input.name, input.shape);
}

// Its open axes are, in this order, the batch, the positions and the size of a head.
CacheTensor cache_of(const MethodInfo& method, size_t index, const ModelSettings& settings) {
  const TensorInfo& input = method.inputs[index];
  std::optional<size_t> output = index_of(method.outputs, replaced(input.name, "past_key_values", "present"));
  if (!output) output = index_of(method.outputs, replaced(input.name, "past", "present"));
  if (!output || method.outputs[*output].dtype != input.dtype || input.undeclared()) {
    fail(Code::unsupported, "the model takes '{}', but gives no present value like it for the next call",
         input.name);
  }
  CacheTensor cache = {index, *output, input.dtype, input.shape};
  for (int axis = 0; axis < cache.shape.rank(); ++axis) {
    if (cache.shape[axis] >= 0) continue;
    const bool named = axis < std::ssize(input.dimension_names);
    if (axis == 0 || (named && input.dimension_names[axis].starts_with("batch"))) {
      cache.shape[axis] = 1;
    } else if (!cache.axis) {
      cache.axis = axis;
      cache.shape[axis] = 1;
    } else if (axis + 1 == cache.shape.rank() && settings.head_size) {
      cache.shape[axis] = *settings.head_size;
    } else {
      fail(
          Code::unsupported,
          "the model leaves the size of a head open in '{}'. Put its genai_config.json or config.json beside "
          "it",
          input.name);
    }
  }
  return cache;
}

// A cache takes memory only as it fills, but all of it takes addresses.
int64_t usual_context(const ModelSettings& settings, std::span<const CacheTensor> caches,
                      const Limits& limits) {
  constexpr int64_t unstated = 4096;
  constexpr size_t most_bytes = size_t{1} << (sizeof(size_t) == 8 ? 32 : 29);
  double bytes = 1;  // Of a position.
  for (const CacheTensor& cache : caches) {
    if (cache.axis)
      bytes +=
          static_cast<double>(checked_elements(cache.shape)) * static_cast<double>(byte_size(cache.dtype));
  }
  const double most = static_cast<double>(std::min(most_bytes, limits.max_bytes / 2)) / bytes;
  return std::min(settings.context_length.value_or(unstated),
                  std::clamp<int64_t>(static_cast<int64_t>(most), 1, longest_context));
}

Convention by_name(const Model& model, const MethodInfo& method, std::optional<int64_t> wanted) {
  const Model::Impl& impl = Model::Impl::of(model);
  const ModelSettings settings = settings_beside(impl.request.folder);
  const std::optional<size_t> logits = index_of(method.outputs, "logits");
  const TensorInfo& tokens = method.inputs[index_of(method.inputs, "input_ids").value_or(0)];
  if (!logits || !is_float(method.outputs[*logits].dtype) || !holds_ids(tokens) || tokens.shape.rank() != 2) {
    fail(Code::unsupported,
         "this is no language model, which takes integer input_ids of shape 1xN and gives logits. Export it "
         "for the task text-generation-with-past");
  }
  Convention convention = {model, {}};
  MethodInfo face = {.name = method.name, .outputs = {method.outputs[*logits]}};
  KeptCache kept = {.logits = *logits};
  for (size_t i = 0; i < method.inputs.size(); ++i) {
    const TensorInfo& input = method.inputs[i];
    if (input.name.starts_with("past")) {
      kept.tensors.push_back(cache_of(method, i, settings));
      continue;
    }
    if (&input == &tokens) kept.tokens = i;
    convention.roles.push_back(role_of(input));
    face.inputs.push_back(input);
  }
  convention.has_cache = convention.scores_single_tokens = convention.starts_clean = !kept.tensors.empty();
  convention.end_tokens = settings.end_tokens;
  convention.context_length = wanted.value_or(usual_context(settings, kept.tensors, impl.request.limits));
  const int64_t width = tokens.shape[1];
  convention.fixed = width >= 0;
  if (convention.fixed) require_possible_context(width, Code::invalid_model);
  if (convention.has_cache && width > 1)
    fail(Code::unsupported, "the model takes {} tokens in every call. Export it with open lengths", width);
  if (!convention.has_cache && convention.fixed)
    convention.context_length = std::min(convention.context_length, width);
  convention.chunk = convention.fixed       ? width
                     : convention.has_cache ? longest_chunk
                                            : convention.context_length;
  convention.roles.push_back(Role::past_length);
  face.inputs.push_back({.name = "past", .dtype = DType::uint8, .shape = {-1, 0}, .dynamic = true});
  kept.positions = convention.context_length;
  finish(convention, face, with_kept_cache(tracer_of(model, method), std::move(kept)));
  return convention;
}

}  // namespace

Convention convention_of(const Model& model, std::string_view name, std::optional<int64_t> context_length) {
  const MethodInfo& method = *unwrap(model.method(name));
  if (method.blocker) throw Failure(*method.blocker);
  if (context_length) require_possible_context(*context_length, Code::invalid_option);
  const bool has_names = model.info().format == "onnx" && index_of(method.inputs, "input_ids");
  return (has_names ? by_name : by_position)(model, method, context_length);
}

}  // namespace sprat::text
