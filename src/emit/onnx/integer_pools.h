// ONNX pools only floats, and float32 holds only 24 bits. So pools of wider integers are spelled with slices.
#pragma once

#include "emit/onnx/writer.h"

namespace sprat::emit {

bool is_wide_integer(Value x);

// `x` is channels-first. `overhang` is how far the last window of an average reaches past its padding, along
// rows and columns.
Name integer_pool(Writer& writer, Value node, const Name& x, const Shape& overhang);

}  // namespace sprat::emit
