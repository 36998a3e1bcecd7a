// The native side of `Module`. Native.java has the layouts, and Handle.java lets in one caller at a time.
#include <algorithm>
#include <cstring>

#include "jni_tools.h"

namespace sprat::jni {
namespace {

struct Module {
  Model model;
  Session session;
  // Copies of the inputs that are Java arrays, since the collector may not be held up for a whole run.
  std::vector<std::vector<int64_t>> staging = {};
};

Module& module_at(jlong handle) { return *reinterpret_cast<Module*>(handle); }

template <class Load>
jlong open_module(JNIEnv* env, jclass native, jbyteArray chosen, const Load& load) {
  return entry(env, native, [&] {
    const Options options = options_of(env, chosen);
    const Model model = take(load(options.load));
    return reinterpret_cast<jlong>(new Module{model, take(Session::create(model, options.session))});
  });
}

class Description {
 public:
  template <class T>
  void number(T value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  void count(size_t value) { number(static_cast<int32_t>(value)); }
  void text(std::string_view value) {
    count(value.size());
    bytes += value;
  }

  void tensors(const std::vector<TensorInfo>& infos) {
    count(infos.size());
    for (const TensorInfo& info : infos) {
      text(info.name);
      number(static_cast<int32_t>(info.dtype));
      number<int32_t>(info.shape.rank());
      for (const int64_t dim : info.shape) number(dim);
      number<int32_t>(info.dynamic ? 1 : 0);
      const Quantization coding = info.quantization.value_or(Quantization{.scale = 0});
      number(coding.scale);
      number(coding.zero_point);
      number(coding.quant_min);
      number(coding.quant_max);
    }
  }

  std::string bytes;
};

void copy_array(JNIEnv* env, jarray array, void* native, size_t bytes, bool to_java) {
  if (bytes == 0) return;
  void* elements = env->GetPrimitiveArrayCritical(array, nullptr);
  if (elements == nullptr) throw Pending();
  std::memcpy(to_java ? elements : native, to_java ? native : elements, bytes);
  env->ReleasePrimitiveArrayCritical(array, elements, to_java ? 0 : JNI_ABORT);
}

std::vector<Tensor> read_inputs(JNIEnv* env, Module& module, jobjectArray data, jlongArray layouts) {
  std::vector<int64_t> numbers(static_cast<size_t>(env->GetArrayLength(layouts)));
  copy_array(env, layouts, numbers.data(), numbers.size() * sizeof(int64_t), false);
  std::vector<Tensor> inputs;
  for (const int64_t* layout = numbers.data(); layout != numbers.data() + numbers.size();
       layout += 3 + layout[2]) {
    const DType dtype{layout[1]};
    const Shape shape(std::span(layout + 3, static_cast<size_t>(layout[2])));
    const size_t index = inputs.size();
    jobject source = env->GetObjectArrayElement(data, static_cast<jsize>(index));
    check(env);
    void* elements = nullptr;
    if (layout[0] != 0) {
      elements = env->GetDirectBufferAddress(source);
    } else {
      const size_t bytes = byte_size(dtype, shape.elements());
      module.staging.resize(std::max(module.staging.size(), index + 1));
      module.staging[index].resize(bytes / sizeof(int64_t) + 1);
      elements = module.staging[index].data();
      copy_array(env, static_cast<jarray>(source), elements, bytes, false);
    }
    env->DeleteLocalRef(source);
    inputs.push_back(Tensor::borrow(dtype, shape, elements));
  }
  return inputs;
}

jarray new_array(JNIEnv* env, DType dtype, jsize length) {
  if (dtype == DType::float32) return env->NewFloatArray(length);
  if (dtype == DType::float64) return env->NewDoubleArray(length);
  if (bit_width(dtype) == 64) return env->NewLongArray(length);
  if (bit_width(dtype) == 32) return env->NewIntArray(length);
  if (bit_width(dtype) == 16) return env->NewShortArray(length);
  return env->NewByteArray(length);
}

jobjectArray write_outputs(JNIEnv* env, jclass object_class, std::span<const Tensor> outputs) {
  jobjectArray results = env->NewObjectArray(static_cast<jsize>(outputs.size() + 1), object_class, nullptr);
  check(env);
  jsize next = 0;
  const auto append = [&](DType dtype, void* elements, int64_t count) {
    jarray array = new_array(env, dtype, static_cast<jsize>(count));
    check(env);
    copy_array(env, array, elements, byte_size(dtype, count), true);
    env->SetObjectArrayElement(results, next++, array);
    check(env);
    env->DeleteLocalRef(array);
  };
  std::vector<int64_t> layouts;
  for (const Tensor& output : outputs) {
    append(output.dtype(), output.data(), output.elements());
    layouts.insert(layouts.end(), {0, static_cast<int64_t>(output.dtype()), output.shape().rank()});
    layouts.insert(layouts.end(), output.shape().begin(), output.shape().end());
  }
  append(DType::int64, layouts.data(), std::ssize(layouts));
  return results;
}

// Plans the method for its largest inputs, if the file gives those, and returns the precision found.
std::string prepare(Module& module, std::string_view name) {
  const MethodInfo& method = *take(module.model.method(name));
  if (method.blocker)
    throw Error{method.blocker->code, module.model.info().source + ": " + method.blocker->message};
  std::vector<Tensor> inputs;
  for (const TensorInfo& info : method.inputs) {
    if (info.dynamic && (info.shape.rank() == 0 || std::ranges::count(info.shape, -1) > 0)) return {};
    inputs.push_back(take(Tensor::zeros(info.dtype, info.shape)));
  }
  // A model whose shapes depend on data may refuse zeros, and still run.
  const Result<PlanInfo> plan = module.session.describe(inputs, name);
  if (!plan && plan.error().code != Code::invalid_input) throw plan.error();
  return plan ? plan->precision : "";
}

}  // namespace
}  // namespace sprat::jni

using namespace sprat;
using namespace sprat::jni;

extern "C" {

JNIEXPORT jlong Java_dev_sprat_Native_loadPath(JNIEnv* env, jclass native, jbyteArray path,
                                               jbyteArray options) {
  return open_module(env, native, options,
                     [&](const LoadOptions& own) { return Model::load(text_of(env, path), own); });
}

JNIEXPORT jlong Java_dev_sprat_Native_loadBuffer(JNIEnv* env, jclass native, jobject buffer,
                                                 jbyteArray options) {
  return open_module(env, native, options, [&](const LoadOptions& own) {
    const std::span bytes(static_cast<const std::byte*>(env->GetDirectBufferAddress(buffer)),
                          static_cast<size_t>(env->GetDirectBufferCapacity(buffer)));
    return Model::load_from_memory(bytes, own);
  });
}

JNIEXPORT jlong Java_dev_sprat_Native_loadDescriptor(JNIEnv* env, jclass native, jint descriptor,
                                                     jlong offset, jlong length, jbyteArray options) {
  return open_module(env, native, options, [&](const LoadOptions& own) {
    return Model::load_from_descriptor(descriptor, static_cast<uint64_t>(offset),
                                       static_cast<uint64_t>(length), own);
  });
}

JNIEXPORT void Java_dev_sprat_Native_freeModule(JNIEnv*, jclass, jlong handle) { delete &module_at(handle); }

JNIEXPORT void Java_dev_sprat_Native_resetState(JNIEnv*, jclass, jlong handle) {
  module_at(handle).session.reset_state();
}

JNIEXPORT jbyteArray Java_dev_sprat_Native_describe(JNIEnv* env, jclass native, jlong handle) {
  return entry(env, native, [&] {
    const Module& module = module_at(handle);
    const ModelInfo& info = module.model.info();
    Description out;
    out.text(info.source);
    out.text(info.format);
    out.text(name_of(module.session.isa()));
    out.number<int32_t>(module.session.threads());
    out.count(info.methods.size());
    for (const MethodInfo& method : info.methods) {
      out.text(method.name);
      out.count(method.delegates.size());
      for (const DelegateInfo& delegate : method.delegates) out.text(delegate.backend);
      out.tensors(method.inputs);
      out.tensors(method.outputs);
    }
    return bytes_of(env, out.bytes);
  });
}

JNIEXPORT jbyteArray Java_dev_sprat_Native_prepare(JNIEnv* env, jclass native, jlong handle,
                                                   jbyteArray method) {
  return entry(env, native, [&] { return bytes_of(env, prepare(module_at(handle), text_of(env, method))); });
}

JNIEXPORT jobjectArray Java_dev_sprat_Native_run(JNIEnv* env, jclass native, jlong handle, jbyteArray method,
                                                 jobjectArray data, jlongArray layouts) {
  return entry(env, native, [&] {
    Module& module = module_at(handle);
    const std::vector<Tensor> inputs = read_inputs(env, module, data, layouts);
    const std::span<const Tensor> outputs = take(module.session.run(inputs, text_of(env, method)));
    return write_outputs(env, env->GetSuperclass(native), outputs);
  });
}
}
