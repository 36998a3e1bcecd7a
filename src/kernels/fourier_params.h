// Parameters of the fast Fourier transform.
#pragma once

#include <cstdint>

namespace sprat {

// A row is one transform. The kernel makes its own tables, so a new length packs nothing. Its scratch holds
// complex arrays as two planes, each followed by `slack` numbers:
//   the roots of unity [padded], two buffers [padded, together], and if `padded` is not `length`, Bluestein's
//   chirp [length] and filter [padded].
struct FourierParams {
  static constexpr int largest_radix = 31;
  static constexpr int slack = 16;

  int32_t length;
  int32_t padded;    // The length, unless that has a factor above `largest_radix`.
  int32_t together;  // Rows that are transformed side by side.
  int32_t in_points;
  int32_t in_parts;
  int32_t out_points;
  int32_t out_parts;
  int32_t inverse;
  int32_t doubles;
};

}  // namespace sprat
