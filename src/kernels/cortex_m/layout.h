// Kernels that move elements. T is an unsigned type of their size.
#pragma once

#include "kernels/cortex_m/walk.h"

namespace sprat::cortex_m {

// Transposes, slices, broadcasts and copies. It reads its operand whole, so it can start a chain.
template <class T>
Status gather(const Work& work) {
  const auto& p = *as<GatherParams>(work.params);
  const int32_t row = p.extent.columns * p.extent.channels;
  const int32_t stride = p.source.strides[0];
  const T* source = as<T>(work.operands[0]);
  T* out = as_mutable<T>(work.output);
  for_each_run(p.source, (work.image * p.extent.rows + work.row_begin) * row,
               (work.row_end - work.row_begin) * row, [&](int32_t, int32_t offset, int32_t length) {
                 if (stride == 1) {
                   copy_bytes(out, source + offset, length * static_cast<int32_t>(sizeof(T)));
                   out += length;
                   return;
                 }
                 for (const T* end = out + length; out != end; offset += stride) *out++ = source[offset];
               });
  return Status::ok;
}

template <class T>
Status pad(const Work& work) {
  const auto& p = *as<PadParams>(work.params);
  T element;
  __builtin_memcpy(&element, p.element, sizeof element);
  const T* in = as<T>(work.operands[0]);
  T* out = as_mutable<T>(work.output);
  fill(out, p.outputs, element);
  for_each_run(p.inside, 0, p.inputs, [&](int32_t done, int32_t offset, int32_t length) {
    for (int32_t i = 0; i < length; ++i) out[offset + i * p.inside.strides[0]] = in[done + i];
  });
  return Status::ok;
}

inline Status concat(const Work& work) {
  const auto& p = *as<ConcatParams>(work.params);
  std::byte* out = work.output;
  for (int32_t round = 0; round < p.rounds; ++round) {
    for (int32_t part = 0; part < p.parts; out += p.bytes[part++])
      copy_bytes(out, work.operands[part] + round * p.bytes[part], p.bytes[part]);
  }
  return Status::ok;
}

}  // namespace sprat::cortex_m
