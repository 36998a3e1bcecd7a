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

// These would be inlined away, and `fmt/format.h` expects them in the library.
auto sprat_keep_separator = &fmt::detail::thousands_sep_impl<char>;
auto sprat_keep_point = &fmt::detail::decimal_point_impl<char>;
