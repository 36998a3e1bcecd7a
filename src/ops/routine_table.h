// How the builders of routines.h add their nodes.
#pragma once

#include "ops/routines.h"

// The header, the name as an operator, and the kernel.
#define SPRAT_ROUTINES(X)                                   \
  X("routines.h", rescale, rescale)                         \
  X("routines.h", sum_codes, sum_lines)                     \
  X("routines.h", softmax_q31, softmax_q31)                 \
  X("routines.h", squash_q15, squash_q15)                   \
  X("routines.h", conv_q15, conv_q15)                       \
  X("streaming.h", lstm_i8, lstm_i8)                        \
  X("streaming.h", lstm_i16, lstm_i16)                      \
  X("streaming.h", lstm_litert, lstm_litert)                \
  X("streaming.h", svdf_advance_i8, svdf_advance<int8_t>)   \
  X("streaming.h", svdf_advance_i16, svdf_advance<int16_t>) \
  X("streaming.h", svdf_weigh_i8, svdf_weigh<int8_t>)       \
  X("streaming.h", svdf_weigh_i16, svdf_weigh<int16_t>)     \
  X("audio.h", window_q15, window_q15)                      \
  X("audio.h", headroom_q15, headroom_q15)                  \
  X("audio.h", rfft_q15, rfft_q15)                          \
  X("audio.h", energy_q15, energy_q15)                      \
  X("audio.h", filter_bank, filter_bank)                    \
  X("audio.h", square_roots, square_roots)                  \
  X("audio.h", subtract_noise, subtract_noise)              \
  X("audio.h", normalize_gain, normalize_gain)              \
  X("audio.h", logarithms, logarithms)

namespace sprat {

#define SPRAT_ROUTINE_ID(header, id, ...) id,
enum class RoutineId { SPRAT_ROUTINES(SPRAT_ROUTINE_ID) };
#undef SPRAT_ROUTINE_ID

const Routine& routine_with(RoutineId id);

// `params` start with `Lines`, which are filled in later, so that those sizes stay open. `macs` is the work
// for one element of the result.
Value add_routine(RoutineId id, std::vector<Value> operands, const OpenType& type,
                  std::span<const std::byte> params, int64_t macs);

template <class Params>
Value add_routine(RoutineId id, std::vector<Value> operands, const OpenType& type, const Params& params,
                  int64_t macs = 0) {
  return add_routine(id, std::move(operands), type,
                     std::span<const std::byte>(std::as_bytes(std::span(&params, 1))), macs);
}

// Fails unless x has this dtype, and this shape if one is given.
void require_operand(const char* what, Value x, DType dtype, const std::optional<Dims>& shape = {});

}  // namespace sprat
