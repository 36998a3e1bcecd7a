#pragma once

#include "sprat/cpu.h"

namespace sprat {

// AVX-512 VBMI, which speeds up tables and has no Isa of its own.
bool cpu_has_byte_permute();

}  // namespace sprat
