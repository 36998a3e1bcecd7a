// Rotary position embeddings.
#include "kernels/elementwise.h"
#include "kernels/language_params.h"
#include "kernels/simd/across.h"

namespace sprat::kernels::SPRAT_SET {

Status rotary_f32(const Work& work) {
  const auto& p = params_of<RotaryParams>(work);
  const ptrdiff_t size = p.extent.channels;
  const auto* x = reinterpret_cast<const float*>(strip_input(work, p.extent, 4));
  auto* y = reinterpret_cast<float*>(work.output);
  static constexpr float signs[] = {-1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1};
  for (ptrdiff_t row = work.row_begin; row < work.row_end; ++row) {
    const float* cosines = reinterpret_cast<const float*>(work.operands[0]) + row * size;
    const float* sines = reinterpret_cast<const float*>(work.operands[1]) + row * size;
    for (ptrdiff_t head = 0; head < p.extent.columns; ++head, x += size, y += size) {
      const auto turn = [&](ptrdiff_t at, ptrdiff_t bytes, F32 own,
                            F32 turned) __attribute__((always_inline)) {
        const F32 kept = own * load_first<F32>(cosines + at, bytes);
        store_first(y + at, multiply_add(turned, load_first<F32>(sines + at, bytes), kept), bytes);
      };
      for (ptrdiff_t at = 0, end = p.adjacent != 0 ? size : size / 2; at < end; at += lanes) {
        const ptrdiff_t bytes = 4 * (end - at);
        const F32 first = load_first<F32>(x + at, bytes);
        if (p.adjacent != 0) {
          turn(at, bytes, first,
               swap_lanes<1>(first, std::make_integer_sequence<int, lanes>()) * load<F32>(signs));
        } else {
          const F32 second = load_first<F32>(x + end + at, bytes);
          turn(at, bytes, first, -second);
          turn(end + at, bytes, second, first);
        }
      }
    }
  }
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
