// fmt's compiled part, made from its headers where no library suits the compiler. It defines what these
// functions use. Including that part in every file doubles the build's time.
#define FMT_HEADER_ONLY
#include <fmt/format.h>

void sprat_keep_fmt(std::FILE* file, const char* text) {
  fmt::print(file, "{}", fmt::vformat(text, {}));
  fmt::vprint(text, {});
}
