// Packs weights for x86's byte multiply. ByteRun has the layout.
#pragma once

#include "plan/select/transpose_words.h"

namespace sprat {

// The steps of a run of so many inputs, with those that its table takes. 0 if the table cannot hold them.
int64_t byte_steps_for(int64_t inputs);

// Whether the byte multiply is faster than widening, judged by a sample of the panels that `rows` make.
bool suits_byte_multiply(int64_t width, WeightRows rows, int64_t inputs);

// Like pack_run.
void pack_byte_run(std::byte* to, int64_t width, WeightRows rows, int64_t inputs);

}  // namespace sprat
