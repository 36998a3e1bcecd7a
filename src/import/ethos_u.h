// Machine code for Arm's Ethos-U NPUs, which Vela writes into .pte and .tflite files alike.
#pragma once

#include "base/bytes.h"
#include "sprat/model_info.h"

namespace sprat {

// The NPU and its operations. Fails if the block is damaged.
void describe_ethos_u_commands(const Bytes& block, decltype(DelegateInfo::details)& details);

}  // namespace sprat
