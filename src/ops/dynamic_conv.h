// An integer layer on codes whose zero point is known only when running, as ONNX's `ConvInteger` has them.
// Only the host's passes make this node.
#pragma once

#include "ops/conv.h"

namespace sprat {

struct DynamicConv {
  Value x;           // uint8 [N, H, W, C], or [..., C] for a linear layer.
  Value zero_point;  // One uint8.
  Value weights;     // Constant int8, in the shape that `conv` or `linear` takes.
  Value offsets;     // Constant int32 [outputs]: what each output's weights lack.
  Value bias;        // int32 [outputs], or none.
};

namespace ops {

// Operands: x, weights, the bias if it is constant, offsets, the zero point, and the bias if it is not. The
// other bias is zeros. It has ConvAttrs, with one group and no bounds.
extern const Op dynamic_conv_op;

// The bias plus the products of (x - zero point) and (weights + offset), modulo 2^32. `type` is int32, or
// float32 for that sum rounded.
Value dynamic_conv(const DynamicConv& layer, const ConvAttrs& attrs, const OpenType& type);

}  // namespace ops
}  // namespace sprat
