#include "sprat/c_api.h"

#include <algorithm>

#include "api/c_handles.h"
#include "base/system.h"

struct sprat_load_options {
  sprat::LoadOptions options;
};

// The lists are kept between calls, so that a run allocates nothing.
struct sprat_session {
  sprat::Session session;
  std::vector<sprat::Tensor> inputs = {};
  std::vector<sprat_tensor> outputs = {};
};

namespace sprat::c {
namespace {

static_assert(SPRAT_ERROR_INTERNAL == static_cast<int>(Code::internal) + 1 &&
              SPRAT_BOOL == static_cast<int>(DType::boolean) && SPRAT_MAX_RANK == Shape::max_rank);

template <class Number>
sprat_error* set_limit(sprat_load_options* options, Number Limits::* limit, Number value) {
  return attempt([&] {
    if (value < 1) fail(Code::invalid_option, "a limit is 1 or more, not {}", value);
    given(options, "options").options.limits.*limit = value;
  });
}

template <class Load>
sprat_error* load(const sprat_load_options* chosen, sprat_model** model, const Load& from) {
  return attempt([&] {
    given(model, "model") = nullptr;
    *model = new sprat_model{unwrap(from(chosen == nullptr ? LoadOptions() : chosen->options))};
  });
}

const MethodInfo& method_of(const sprat_model* model, const char* name) {
  return *unwrap(given(model, "model").model.method(text_of(name)));
}

sprat_tensor_info describe(const std::vector<TensorInfo>& infos, size_t index) {
  if (index >= infos.size()) fail(Code::not_found, "there is no number {} among {}", index, infos.size());
  const TensorInfo& info = infos[index];
  const Quantization coding = info.quantization.value_or(Quantization{.scale = 0});
  sprat_tensor_info plain = {info.name.c_str(),    static_cast<int32_t>(info.dtype),
                             info.shape.rank(),    {},
                             info.dynamic ? 1 : 0, coding.scale,
                             coding.zero_point,    coding.quant_min,
                             coding.quant_max};
  std::ranges::copy(info.shape, plain.shape);
  return plain;
}

Tensor borrow(const sprat_tensor& tensor) {
  if (tensor.dtype < 0 || tensor.dtype > SPRAT_BOOL || tensor.rank < 0 || tensor.rank > SPRAT_MAX_RANK)
    fail(Code::invalid_input, "no tensor has dtype {} and rank {}", tensor.dtype, tensor.rank);
  return Tensor::borrow(static_cast<DType>(tensor.dtype),
                        Shape(std::span(tensor.shape, tensor.shape + tensor.rank)),
                        const_cast<void*>(tensor.data));
}

}  // namespace
}  // namespace sprat::c

using namespace sprat;
using namespace sprat::c;

const char* sprat_version() { return sprat::version(); }

int32_t sprat_error_code(const sprat_error* error) {
  return error == nullptr ? int32_t{SPRAT_OK} : static_cast<int32_t>(error->error.code) + 1;
}
const char* sprat_error_message(const sprat_error* error) {
  return error == nullptr ? "" : error->error.message.c_str();
}

void sprat_error_free(sprat_error* error) {
  if (error != &no_memory) delete error;
}

sprat_error* sprat_load_options_create(sprat_load_options** options) { return create_options(options); }
void sprat_load_options_free(sprat_load_options* options) { delete options; }

sprat_error* sprat_load_options_add_data_file(sprat_load_options* options, const char* path) {
  return attempt(
      [&] { given(options, "options").options.data_files.push_back(utf8_path(&given(path, "path"))); });
}

sprat_error* sprat_load_options_set_rounding(sprat_load_options* options, const char* name) {
  return attempt([&] {
    const std::optional<TfliteRounding> rounding = parse_rounding(&given(name, "name"));
    if (!rounding)
      fail(Code::invalid_option, "the rounding is litert or tflite-micro, not '{}'", printable(name));
    given(options, "options").options.rounding = *rounding;
  });
}

sprat_error* sprat_load_options_set_list_length(sprat_load_options* options, size_t count) {
  return attempt([&] { given(options, "options").options.list_length = count; });
}

sprat_error* sprat_load_options_set_max_nodes(sprat_load_options* options, size_t count) {
  return set_limit(options, &Limits::max_nodes, count);
}
sprat_error* sprat_load_options_set_max_bytes(sprat_load_options* options, size_t count) {
  return set_limit(options, &Limits::max_bytes, count);
}
sprat_error* sprat_load_options_set_max_operations(sprat_load_options* options, uint64_t count) {
  return set_limit(options, &Limits::max_operations, count);
}
sprat_error* sprat_load_options_set_max_nesting(sprat_load_options* options, int32_t depth) {
  return set_limit(options, &Limits::max_nesting, depth);
}
sprat_error* sprat_load_options_set_max_cached_plans(sprat_load_options* options, size_t count) {
  return set_limit(options, &Limits::max_cached_plans, count);
}

sprat_error* sprat_model_load(const char* path, const sprat_load_options* options, sprat_model** model) {
  return load(options, model,
              [&](const LoadOptions& own) { return Model::load(utf8_path(&given(path, "path")), own); });
}

sprat_error* sprat_model_load_from_memory(const void* bytes, size_t size, const sprat_load_options* options,
                                          sprat_model** model) {
  return load(options, model, [&](const LoadOptions& own) {
    return Model::load_from_memory({&given(static_cast<const std::byte*>(bytes), "bytes"), size}, own);
  });
}

sprat_error* sprat_model_load_from_descriptor(int descriptor, uint64_t offset, uint64_t length,
                                              const sprat_load_options* options, sprat_model** model) {
  return load(options, model, [&](const LoadOptions& own) {
    return Model::load_from_descriptor(descriptor, offset, length, own);
  });
}

void sprat_model_free(sprat_model* model) { delete model; }

const char* sprat_model_format(const sprat_model* model) {
  return model == nullptr ? nullptr : model->model.info().format.c_str();
}

const char* sprat_model_method_name(const sprat_model* model, size_t index) {
  if (model == nullptr || index >= model->model.info().methods.size()) return nullptr;
  return model->model.info().methods[index].name.c_str();
}

sprat_error* sprat_model_input_count(const sprat_model* model, const char* method, size_t* count) {
  return attempt([&] { given(count, "count") = method_of(model, method).inputs.size(); });
}

sprat_error* sprat_model_output_count(const sprat_model* model, const char* method, size_t* count) {
  return attempt([&] { given(count, "count") = method_of(model, method).outputs.size(); });
}

sprat_error* sprat_model_input(const sprat_model* model, const char* method, size_t index,
                               sprat_tensor_info* info) {
  return attempt([&] { given(info, "info") = describe(method_of(model, method).inputs, index); });
}

sprat_error* sprat_model_output(const sprat_model* model, const char* method, size_t index,
                                sprat_tensor_info* info) {
  return attempt([&] { given(info, "info") = describe(method_of(model, method).outputs, index); });
}

sprat_error* sprat_session_options_create(sprat_session_options** options) { return create_options(options); }
void sprat_session_options_free(sprat_session_options* options) { delete options; }

sprat_error* sprat_session_options_set_threads(sprat_session_options* options, int32_t count) {
  return attempt([&] { given(options, "options").options.threads = count; });
}

sprat_error* sprat_session_options_set_isa(sprat_session_options* options, const char* name) {
  return attempt([&] {
    const std::optional<Isa> isa = parse_isa(&given(name, "name"));
    if (!isa) fail(Code::invalid_option, "'{}' is no instruction set", printable(name));
    given(options, "options").options.isa = isa;
  });
}

sprat_error* sprat_session_options_set_fp16(sprat_session_options* options, int32_t enabled) {
  return attempt([&] { given(options, "options").options.fp16 = enabled != 0; });
}

sprat_error* sprat_session_create(const sprat_model* model, const sprat_session_options* options,
                                  sprat_session** session) {
  return attempt([&] {
    given(session, "session") = nullptr;
    const SessionOptions own = options == nullptr ? SessionOptions() : options->options;
    *session = new sprat_session{unwrap(Session::create(given(model, "model").model, own))};
  });
}

void sprat_session_free(sprat_session* session) { delete session; }

int32_t sprat_session_threads(const sprat_session* session) {
  return session == nullptr ? 0 : session->session.threads();
}

const char* sprat_session_isa(const sprat_session* session) {
  return session == nullptr ? nullptr : name_of(session->session.isa());
}

sprat_error* sprat_session_run(sprat_session* session, const char* method, const sprat_tensor* inputs,
                               size_t input_count, const sprat_tensor** outputs, size_t* output_count) {
  return attempt([&] {
    given(outputs, "outputs") = nullptr;
    given(output_count, "output_count") = 0;
    given(session, "session").inputs.clear();
    for (size_t i = 0; i < input_count; ++i) session->inputs.push_back(borrow((&given(inputs, "inputs"))[i]));
    const std::span<const Tensor> results = unwrap(session->session.run(session->inputs, text_of(method)));
    session->outputs.clear();
    for (const Tensor& result : results) {
      session->outputs.push_back(
          {static_cast<int32_t>(result.dtype()), result.shape().rank(), {}, result.data()});
      std::ranges::copy(result.shape(), session->outputs.back().shape);
    }
    *outputs = session->outputs.data();
    *output_count = results.size();
  });
}

void sprat_session_reset_state(sprat_session* session) {
  if (session != nullptr) session->session.reset_state();
}
