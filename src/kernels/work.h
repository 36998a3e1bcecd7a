// The one signature of every kernel. A kernel sees tensors as images of rows, pixels and channels, and
// computes a range of rows and channels of one image. It keeps no state, starts no thread and touches no byte
// outside its operands and scratch.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/status.h"

namespace sprat {

struct Work {
  const void* params;
  // The streamed operand: this image's rows from `input_first_row` on, as far as the computed rows need them.
  // It may be the same memory as `output` if the stage was planned in place.
  const std::byte* input;
  // The other operands, whole. Packed weights come first.
  const std::byte* const* operands;
  std::byte* output;   // Channel 0 of row `row_begin`.
  std::byte* scratch;  // Aligned to 64 bytes.
  int32_t image;
  int32_t input_first_row;
  int32_t row_begin;
  int32_t row_end;
  int32_t channel_begin;
  int32_t channel_end;
};

using KernelFn = Status (*)(const Work&);

}  // namespace sprat
