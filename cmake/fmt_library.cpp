// fmt's compiled part, made from its headers where no library suits the compiler. Including that part in
// every file doubles the build's time.

// As a header-only library, fmt instantiates its templates here: those that the function below uses.
#define FMT_HEADER_ONLY
#define FMT_FORMAT_INL_H_
#include <fmt/format.h>

// Its plain functions are then defined without `inline`, so that all are kept.
#undef FMT_FORMAT_INL_H_
#undef FMT_FUNC
#define FMT_FUNC
#include <fmt/format-inl.h>

void sprat_keep_fmt(std::FILE* file, const char* text) {
  fmt::print(file, "{}", fmt::vformat(text, {}));
  fmt::vprint(text, {});
}
