#include "sprat/c_api.h"

#include <algorithm>

#include "base/failure.h"
#include "sprat/sprat.h"

struct sprat_error {
  sprat::Error error;
};

struct sprat_model {
  sprat::Model model;
};

// The lists are kept between calls, so that a run allocates nothing.
struct sprat_session {
  sprat::Session session;
  std::vector<sprat::Tensor> inputs = {};
  std::vector<sprat_tensor> outputs = {};
};

namespace sprat {
namespace {

static_assert(SPRAT_INTERNAL == static_cast<int>(Code::internal) &&
              SPRAT_BOOL == static_cast<int>(DType::boolean) && SPRAT_MAX_RANK == Shape::max_rank);

// For when not even an error can be allocated. Its text is short enough to need no memory.
sprat_error no_memory = {{Code::out_of_memory, "out of memory"}};

template <class Work>
sprat_error* attempt(const Work& work) noexcept {
  try {
    const Result<void> result = guarded({}, work);
    return result ? nullptr : new sprat_error{result.error()};
  } catch (...) {
    return &no_memory;
  }
}

template <class T>
T& given(T* pointer, const char* name) {
  if (pointer == nullptr) fail(Code::invalid_option, "'{}' is NULL", name);
  return *pointer;
}

std::string_view text_of(const char* text) { return text == nullptr ? "" : text; }

template <class Load>
sprat_error* load(const char* const* data_files, sprat_model** model, const Load& from) {
  return attempt([&] {
    given(model, "model") = nullptr;
    LoadOptions options;
    for (; data_files != nullptr && *data_files != nullptr; ++data_files)
      options.data_files.emplace_back(*data_files);
    *model = new sprat_model{unwrap(from(options))};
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
}  // namespace sprat

using namespace sprat;

const char* sprat_version() { return sprat::version(); }

int32_t sprat_error_code(const sprat_error* error) {
  return error == nullptr ? -1 : static_cast<int32_t>(error->error.code);
}
const char* sprat_error_message(const sprat_error* error) {
  return error == nullptr ? "" : error->error.message.c_str();
}

void sprat_error_free(sprat_error* error) {
  if (error != &no_memory) delete error;
}

sprat_error* sprat_model_load(const char* path, const char* const* data_files, sprat_model** model) {
  return load(data_files, model,
              [&](const LoadOptions& options) { return Model::load(&given(path, "path"), options); });
}

sprat_error* sprat_model_load_from_memory(const void* bytes, size_t size, const char* const* data_files,
                                          sprat_model** model) {
  return load(data_files, model, [&](const LoadOptions& options) {
    return Model::load_from_memory({&given(static_cast<const std::byte*>(bytes), "bytes"), size}, options);
  });
}

sprat_error* sprat_model_load_from_descriptor(int descriptor, uint64_t offset, uint64_t length,
                                              const char* const* data_files, sprat_model** model) {
  return load(data_files, model, [&](const LoadOptions& options) {
    return Model::load_from_descriptor(descriptor, offset, length, options);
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

sprat_error* sprat_model_count(const sprat_model* model, const char* method, size_t* inputs,
                               size_t* outputs) {
  return attempt([&] {
    given(inputs, "inputs") = method_of(model, method).inputs.size();
    given(outputs, "outputs") = method_of(model, method).outputs.size();
  });
}

sprat_error* sprat_model_input(const sprat_model* model, const char* method, size_t index,
                               sprat_tensor_info* info) {
  return attempt([&] { given(info, "info") = describe(method_of(model, method).inputs, index); });
}

sprat_error* sprat_model_output(const sprat_model* model, const char* method, size_t index,
                                sprat_tensor_info* info) {
  return attempt([&] { given(info, "info") = describe(method_of(model, method).outputs, index); });
}

sprat_error* sprat_session_create(const sprat_model* model, int32_t threads, const char* isa,
                                  sprat_session** session) {
  return attempt([&] {
    given(session, "session") = nullptr;
    const SessionOptions options = {.threads = threads, .isa = parse_isa(text_of(isa))};
    if (isa != nullptr && !options.isa)
      fail(Code::invalid_option, "'{}' is no instruction set", printable(isa));
    *session = new sprat_session{unwrap(Session::create(given(model, "model").model, options))};
  });
}

void sprat_session_free(sprat_session* session) { delete session; }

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
