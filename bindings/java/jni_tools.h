// Text crosses JNI as UTF-8 bytes, since JNI's own strings mangle emoji. Errors cross as exceptions.
#pragma once

#include <jni.h>

#include <new>
#include <stdexcept>
#include <string>
#include <string_view>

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

// From paths that each end in a zero byte.
inline LoadOptions load_options(JNIEnv* env, jbyteArray data_files) {
  LoadOptions options;
  const std::string paths = text_of(env, data_files);
  for (size_t at = 0; at < paths.size(); at += options.data_files.back().native().size() + 1)
    options.data_files.emplace_back(paths.c_str() + at);
  return options;
}

}  // namespace sprat::jni
