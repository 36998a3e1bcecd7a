// A planned method, as plain data.
//
// A step is what the threads do between two meetings: a chain of stages, each a kernel that streams the
// result of the one before. The step's result is cut into tasks: images, slices of channels, and strips of
// rows. A task runs the whole chain for its strip, and the tensors between the stages exist only as a few
// rows in the thread's scratch, where they stay in cache. A thread that goes on to the next strip keeps the
// rows that both need.
#pragma once

#include <span>

#include "kernels/work.h"

namespace sprat {

inline constexpr int max_step_stages = 12;
inline constexpr int max_stage_operands = 16;

// The caller of `execute` gives each slot an address: the arena, inputs, outputs, states and constants.
struct Operand {
  uint32_t slot = 0;
  size_t offset = 0;
};

// Output row y reads `span` input rows from y * stride - pad on, less those outside the input.
struct RowWindow {
  int32_t stride = 1;
  int32_t pad = 0;
  int32_t span = 1;
};

struct Stage {
  KernelFn kernel = nullptr;
  size_t params = 0;  // Offset in Program::params.
  uint32_t first_operand = 0;
  uint32_t operand_count = 0;
  RowWindow window;
  int32_t input_rows = 0;  // Of one image.
  int32_t rows = 0;
  int32_t channels = 0;
  size_t row_bytes = 0;
  size_t buffer = 0;      // Offset of its rows in scratch, unless it writes the step's result.
  bool in_place = false;  // It overwrites the rows that the stage before has just written.
  bool sliced = false;    // It computes only the task's slice of channels.
};

struct Step {
  uint32_t first_stage = 0;
  uint32_t stage_count = 0;
  Operand input;
  Operand output;
  size_t input_row_bytes = 0;
  size_t kernel_scratch = 0;  // Offset in scratch, after the stages' rows.
  int32_t images = 1;
  int32_t slices = 1;
  int32_t slice_channels = 0;
  int32_t strips = 1;
  int32_t strip_rows = 0;

  constexpr int32_t tasks() const { return images * slices * strips; }
};

struct Program {
  std::span<const Step> steps;
  std::span<const Stage> stages;
  std::span<const Operand> operands;
  const std::byte* params = nullptr;
  size_t scratch_bytes = 0;  // Of each thread; a multiple of 64.
};

}  // namespace sprat
