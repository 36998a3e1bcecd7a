// Text crosses JNI as UTF-8 bytes, since JNI's own strings mangle emoji. Errors cross as exceptions.
#pragma once

#include <jni.h>

#include <cstring>
#include <new>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#ifdef __ANDROID__
#include <android/trace.h>
#endif

#include "sprat/sprat.h"

namespace sprat::jni {

// Thrown when a Java exception is already pending.
struct Pending {};

inline void check(JNIEnv* env) {
  if (env->ExceptionCheck() == JNI_TRUE) throw Pending();
}

template <class T>
T take(Result<T> result) {
  if (!result) throw result.error();
  return *std::move(result);
}

inline std::string text_of(JNIEnv* env, jbyteArray bytes) {
  std::string text(static_cast<size_t>(env->GetArrayLength(bytes)), '\0');
  env->GetByteArrayRegion(bytes, 0, static_cast<jsize>(text.size()), reinterpret_cast<jbyte*>(text.data()));
  check(env);
  return text;
}

inline jbyteArray bytes_of(JNIEnv* env, std::string_view text) {
  jbyteArray bytes = env->NewByteArray(static_cast<jsize>(text.size()));
  check(env);
  env->SetByteArrayRegion(bytes, 0, static_cast<jsize>(text.size()),
                          reinterpret_cast<const jbyte*>(text.data()));
  check(env);
  return bytes;
}

inline void raise(JNIEnv* env, jclass native, Code code, std::string_view message) noexcept {
  try {
    jbyteArray text = bytes_of(env, message);
    jmethodID fail = env->GetStaticMethodID(native, "fail", "(I[B)V");
    check(env);
    env->CallStaticVoidMethod(native, fail, static_cast<jint>(code), text);
  } catch (const Pending&) {
    // That exception stands for this one.
  }
}

// The body of a method of the class `Native`. No C++ exception may reach the virtual machine.
template <class Work>
auto entry(JNIEnv* env, jclass native, const Work& work) noexcept -> decltype(work()) {
  try {
    return work();
  } catch (const Pending&) {
    // Java throws it on return.
  } catch (const Error& error) {
    raise(env, native, error.code, error.message);
  } catch (const std::bad_alloc&) {
    raise(env, native, Code::out_of_memory, "out of memory");
  } catch (const std::exception& caught) {
    raise(env, native, Code::internal, caught.what());
  }
  return {};
}

struct Options {
  LoadOptions load;
  SessionOptions session;
};

// As LoadOptions.java lays them out.
inline Options options_of(JNIEnv* env, jbyteArray array) {
  const std::string bytes = text_of(env, array);
  const char* at = bytes.data();
  const auto read_number = [&]<class Number>(Number& target) {
    int64_t number = 0;
    std::memcpy(&number, at, sizeof number);
    at += sizeof number;
    if (number != 0) target = static_cast<Number>(number);
  };
  const auto read_text = [&] { return std::string_view(std::exchange(at, at + std::strlen(at) + 1)); };
  Options options;
  Limits& limits = options.load.limits;
  read_number(options.session.threads);
  read_number(limits.max_nodes);
  read_number(limits.max_bytes);
  read_number(limits.max_operations);
  read_number(limits.max_nesting);
  read_number(limits.max_cached_plans);
  read_number(options.session.fp16);
  const std::string_view isa = read_text();
  options.session.isa = parse_isa(isa);
  if (!isa.empty() && !options.session.isa)
    throw Error{Code::invalid_option, "'" + std::string(isa) + "' is no instruction set"};
  const std::optional<TfliteRounding> rounding = parse_rounding(read_text());
  if (!rounding) throw Error{Code::invalid_option, "the rounding must be 'litert' or 'tflite-micro'"};
  options.load.rounding = *rounding;
  while (at < bytes.data() + bytes.size()) options.load.data_files.emplace_back(read_text());
#ifdef __ANDROID__
  options.session.trace.begin = [](void*, const char* step) { ATrace_beginSection(step); };
  options.session.trace.end = [](void*) { ATrace_endSection(); };
#endif
  return options;
}

}  // namespace sprat::jni
