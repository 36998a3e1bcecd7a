// The accuracy that `quantize` keeps unless told otherwise, and below which `compare` calls it lost.
#pragma once

namespace sprat {

inline constexpr double default_min_agreement = 0.95;
// An error of a tenth of the signal.
inline constexpr double default_min_snr_db = 20;

}  // namespace sprat
