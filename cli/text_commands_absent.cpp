// Stands in for text_commands.cpp in a build without language models.
#include "failure.h"
#include "options.h"

namespace sprat::cli {

int generate_command(const Options& /*options*/) {
  fail(Code::unsupported,
       "this sprat was built without language models. Build it with -DSPRAT_BUILD_TEXT=ON");
}
int tokenize_command(const Options& options) { return generate_command(options); }
int bench_text_command(const Options& options) { return generate_command(options); }

}  // namespace sprat::cli
