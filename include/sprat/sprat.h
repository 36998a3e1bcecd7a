// The engine's API: load a Model, create a Session, run it on Tensors.
#pragma once

#include "sprat/model.h"
#include "sprat/session.h"
#include "sprat/tensor.h"

namespace sprat {

// Of the library that is linked, such as "0.1.0".
const char* version();

}  // namespace sprat
