// The kernel table. Each kernel is written once, over the vector operations of simd/, and compiled for every
// instruction set into a namespace of its own.
#pragma once

#include "kernels/work.h"
#include "sprat/cpu.h"

// Kernels that multiply 8-bit values, which are compiled again where a dot product instruction exists.
#define SPRAT_BYTE_KERNELS(X) \
  X(conv_u8) X(depthwise_u8) X(dynamic_conv) X(dynamic_linear) X(matmul_u8) X(nibble_linear) X(peak_u8)
// VNNI also has one for 16-bit values.
#define SPRAT_DOT_KERNELS(X) SPRAT_BYTE_KERNELS(X) X(winograd_u8)

// clang-format off
#define SPRAT_OTHER_KERNELS(X) \
  X(add_u8) \
  X(attention_f32) \
  X(avg_pool_f32) \
  X(avg_pool_q31_u8) \
  X(avg_pool_u8) \
  X(binary_f32) \
  X(channel_affine_f32) \
  X(coded_linear) \
  X(combine_f32) \
  X(combine_q31_u8) \
  X(concat) \
  X(conv_f32) \
  X(convert_16) \
  X(copy) \
  X(depthwise_f32) \
  X(depthwise_q31_u8) \
  X(dequantize) \
  X(extreme_columns_f32) \
  X(flip_sign) \
  X(fourier) \
  X(function_f32) \
  X(gather) \
  X(layer_norm_f32) \
  X(logic) \
  X(lookup) \
  X(lookup_f32) \
  X(matmul_f32) \
  X(max_pool_f32) \
  X(max_pool_u8) \
  X(mean_f32) \
  X(mean_u8) \
  X(multiply_u8) \
  X(narrow_groups) \
  X(nonzero) \
  X(peak_f32) \
  X(quantize) \
  X(rearrange) \
  X(recurrent_f32) \
  X(reduce_rows_f32) \
  X(rescale_u8) \
  X(resize_bilinear_f32) \
  X(resize_nearest) \
  X(roi_align_f32) \
  X(rotary_f32) \
  X(scatter_slices) \
  X(snake_f32) \
  X(softmax_f32) \
  X(suppress_f32) \
  X(thin_conv_f32) \
  X(top_k_f32) \
  X(unary_f32) \
  X(variance_f32) \
  X(winograd_1d_f32) \
  X(winograd_f32) \
  X(write_slices)
// clang-format on

#define SPRAT_KERNELS(X) SPRAT_DOT_KERNELS(X) SPRAT_OTHER_KERNELS(X)
// Only for Arm cores with fp16 arithmetic.
#define SPRAT_FP16_KERNELS(X) X(conv_f16)

namespace sprat {

#define SPRAT_ENUMERATOR(name) name,
enum class KernelId { SPRAT_KERNELS(SPRAT_ENUMERATOR) SPRAT_FP16_KERNELS(SPRAT_ENUMERATOR) };
#undef SPRAT_ENUMERATOR

const char* name_of(KernelId id);

// `byte_permute` says that the CPU has AVX-512 VBMI.
KernelFn find_kernel(KernelId id, Isa isa, bool byte_permute);

}  // namespace sprat
