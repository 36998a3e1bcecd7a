#pragma once

#include "import/pte/program.h"

namespace sprat::pte {

// The exporter may declare a number that is computed at run time as an integer, whatever it turns out to be.
// This gives each such slot the kind that its instruction writes.
void settle_number_kinds(Method& method);

}  // namespace sprat::pte
