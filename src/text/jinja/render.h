// An interpreter for the part of Jinja that chat templates use, with the settings of the transformers
// library.
//
// A template is untrusted. Its steps are bounded in proportion to its variables, as are the nesting and size
// of what it makes, and it reaches nothing but those variables and the time of day. Whatever the interpreter
// lacks is an error. Each byte of the output knows whether it is quoted.
#pragma once

#include "text/jinja/value.h"

namespace sprat::text::jinja {

// Throws Failure, which names the line.
MarkedText render(std::string_view source, const Entries& variables);

}  // namespace sprat::text::jinja
