// Which microcontroller kernel computes which node.
#pragma once

#include "kernels/cortex_m/params.h"
#include "plan/stage_plan.h"
#include "sprat/embed.h"

namespace sprat::firmware {

// A kernel as the host calls it, and as emitted code names it.
struct Kernel {
  KernelFn function = nullptr;
  const char* header = nullptr;  // In kernels/cortex_m.
  const char* name = nullptr;    // In the namespace cortex_m.
};
#define SPRAT_FIRMWARE_KERNEL(header, ...) ::sprat::firmware::Kernel({__VA_ARGS__, header, #__VA_ARGS__})

template <class Plain>
void append(std::vector<std::byte>& bytes, const Plain& value) {
  bytes.resize(bytes.size() + sizeof value);
  std::memcpy(bytes.data() + bytes.size() - sizeof value, &value, sizeof value);
}

// One node and its kernel.
struct Task {
  Value node;
  Value input;  // Streamed by rows. May be none.
  Image in;
  Image out;
  RowWindow window;
  bool elementwise = false;  // It may overwrite `input` as it goes.

  Kernel kernel;
  std::vector<std::byte> params;
  std::vector<std::byte> packed;
  std::vector<Value> operands;  // Read whole, after the packed constants.
  int64_t scratch_bytes = 0;

  template <class Params>
  void set_kernel(const Kernel& chosen, const Params& values) {
    kernel = chosen;
    append(params, values);
  }
};

using MaybeTask = std::optional<Task>;

// Each gives nothing for a node that its kernels cannot take. `previous` is the node computed just before.
MaybeTask select_layer(Value node, Core core);
MaybeTask select_elementwise(Value node, Value previous);
MaybeTask select_pool(Value node);
MaybeTask select_layout(Value node);

// The node whose bytes a value is, through any views.
Value storage_of(Value value);
// Whether the kernels, which work on int8, can take these codes.
bool holds_int8_codes(Value value);

Task elementwise_task(Value node, Value input);
// For a kernel that computes its result in one call.
Task whole_task(Value node);
Task window_task(Value node, const Window& rows);
cortex_m::OutputLimits limits_of(const Bounds& bounds, const TensorType& result);
// With neighbouring axes merged where their strides allow.
cortex_m::Walk walk_of(const Shape& shape, const Shape& strides, int64_t offset = 0);

}  // namespace sprat::firmware
