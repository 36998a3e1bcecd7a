// What the parts of the C API share.
#pragma once

#include "base/failure.h"
#include "sprat/c_api.h"
#include "sprat/sprat.h"

struct sprat_error {
  sprat::Error error;
};

struct sprat_session_options {
  sprat::SessionOptions options;
};

struct sprat_model {
  sprat::Model model;
};

namespace sprat::c {

// For when not even an error can be allocated. Its text is short enough to need no memory.
inline sprat_error no_memory = {{Code::out_of_memory, "out of memory"}};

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

inline std::string_view text_of(const char* text) { return text == nullptr ? "" : text; }

template <class Options>
sprat_error* create_options(Options** options) {
  return attempt([&] {
    given(options, "options") = nullptr;
    *options = new Options();
  });
}

}  // namespace sprat::c
