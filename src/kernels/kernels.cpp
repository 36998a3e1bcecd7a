#include "kernels/kernels.h"

#define SPRAT_DECLARE(name) Status name(const Work&);
#define SPRAT_CASE(name) \
  case KernelId::name:   \
    return name;

// The kernels in `LIST` of one instruction set. For the others it takes `fallback`.
#define SPRAT_KERNEL_SET(isa, LIST, fallback) \
  namespace isa {                             \
  LIST(SPRAT_DECLARE)                         \
  static KernelFn find(KernelId id) {         \
    switch (id) {                             \
      LIST(SPRAT_CASE)                        \
      default:                                \
        return (fallback);                    \
    }                                         \
  }                                           \
  }

namespace sprat::kernels {

#if defined(__wasm_relaxed_simd__)
SPRAT_KERNEL_SET(relaxed, SPRAT_KERNELS, nullptr)
SPRAT_KERNEL_SET(relaxed_dot, SPRAT_BYTE_KERNELS, relaxed::find(id))
SPRAT_KERNEL_SET(relaxed_vnni, SPRAT_BYTE_KERNELS, relaxed::find(id))
namespace scalar = relaxed;  // A module has no portable kernels, and these have the same geometry.
#elif defined(__wasm__)
SPRAT_KERNEL_SET(simd128, SPRAT_KERNELS, nullptr)
namespace scalar = simd128;
#else
SPRAT_KERNEL_SET(scalar, SPRAT_KERNELS, nullptr)
#endif
#ifdef __x86_64__
SPRAT_KERNEL_SET(avx2, SPRAT_KERNELS, nullptr)
#ifndef SPRAT_WITHOUT_WIDE_KERNELS
SPRAT_KERNEL_SET(avxvnni, SPRAT_DOT_KERNELS, avx2::find(id))
SPRAT_KERNEL_SET(avx512, SPRAT_KERNELS, nullptr)
SPRAT_KERNEL_SET(avx512vnni, SPRAT_DOT_KERNELS, avx512::find(id))
namespace avx512vbmi {
SPRAT_DECLARE(lookup)
}
#endif
#elif defined(__aarch64__)
SPRAT_KERNEL_SET(fp16, SPRAT_FP16_KERNELS, nullptr)
SPRAT_KERNEL_SET(neon, SPRAT_KERNELS, fp16::find(id))
SPRAT_KERNEL_SET(dotprod, SPRAT_BYTE_KERNELS, neon::find(id))
SPRAT_KERNEL_SET(i8mm, SPRAT_BYTE_KERNELS, neon::find(id))
#elif defined(__arm__)
SPRAT_KERNEL_SET(neon, SPRAT_KERNELS, nullptr)
// Armv7's NEON takes a subnormal number for zero, which these kernels would turn into another answer: a
// logarithm, a sign, a comparison. Their portable builds use the scalar unit, which keeps such numbers.
static bool tells_subnormals(KernelId id) {
  return id == KernelId::function_f32 || id == KernelId::combine_f32 || id == KernelId::logic ||
         id == KernelId::nonzero || id == KernelId::top_k_f32 || id == KernelId::convert_16 ||
         id == KernelId::softmax_f32;
}
#endif

}  // namespace sprat::kernels

namespace sprat {

const char* name_of(KernelId id) {
#define SPRAT_NAME(name) #name,
  constexpr const char* names[] = {SPRAT_KERNELS(SPRAT_NAME) SPRAT_FP16_KERNELS(SPRAT_NAME)};
  return names[static_cast<size_t>(id)];
}

KernelFn find_kernel(KernelId id, Isa isa, [[maybe_unused]] bool byte_permute) {
  switch (isa) {
    case Isa::reference:
    case Isa::scalar:
      return kernels::scalar::find(id);
#ifdef __x86_64__
    case Isa::avx2:
      return kernels::avx2::find(id);
#ifndef SPRAT_WITHOUT_WIDE_KERNELS
    case Isa::avxvnni:
      return kernels::avxvnni::find(id);
    case Isa::avx512:
      return kernels::avx512::find(id);
    case Isa::avx512vnni:
      return id == KernelId::lookup && byte_permute ? kernels::avx512vbmi::lookup
                                                    : kernels::avx512vnni::find(id);
#endif
#elif defined(__aarch64__)
    case Isa::neon:
      return kernels::neon::find(id);
    case Isa::dotprod:
      return kernels::dotprod::find(id);
    case Isa::i8mm:
      return kernels::i8mm::find(id);
#elif defined(__arm__)
    case Isa::neon:
      return kernels::tells_subnormals(id) ? kernels::scalar::find(id) : kernels::neon::find(id);
#elif defined(__wasm_relaxed_simd__)
    case Isa::relaxed:
      return kernels::relaxed::find(id);
    case Isa::relaxed_dot:
      return kernels::relaxed_dot::find(id);
    case Isa::relaxed_vnni:
      return kernels::relaxed_vnni::find(id);
#elif defined(__wasm__)
    case Isa::simd128:
      return kernels::simd128::find(id);
#endif
    default:
      return nullptr;
  }
}

}  // namespace sprat
