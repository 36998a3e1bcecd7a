// Parameters of the kernels with numbers for each channel.
#pragma once

#include "kernels/params.h"

namespace sprat {

// The scratch of a variance has two runs of channels, each padded to whole vectors.
struct ChannelwiseParams {
  Extent extent;   // Of the streamed operand.
  int32_t pixels;  // So many in a row share their numbers.
};

}  // namespace sprat
