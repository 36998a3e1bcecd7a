// LiteRT's builtin operators: which one a node is, and whether its kernels take the node.
#pragma once

#include "emit/tflite/file.h"
#include "ops/ops.h"

namespace sprat::emit::tflite {

namespace builtins {

inline constexpr Builtin add = {0, 11};
inline constexpr Builtin broadcast_to = {130, 104, 2};
inline constexpr Builtin cast = {53, 0};
inline constexpr Builtin concatenation = {2, 10};
inline constexpr Builtin dequantize = {6, 38};
inline constexpr Builtin floor_div = {90, 65};
inline constexpr Builtin gather = {36, 23};
inline constexpr Builtin maximum = {55, 39};
inline constexpr Builtin minimum = {57, 39};
inline constexpr Builtin mul = {18, 21};
inline constexpr Builtin padv2 = {60, 43};
inline constexpr Builtin range = {96, 73};
inline constexpr Builtin reshape = {22, 0};
inline constexpr Builtin shape = {77, 55};

}  // namespace builtins

// None if LiteRT has no operator for the node, with its dtypes, ranks and bounds.
std::optional<Builtin> builtin_for(Value node);

// The schema's number for the activation that has these bounds on the node's result.
std::optional<int8_t> fused_activation(const Bounds& bounds, Value node);

}  // namespace sprat::emit::tflite
