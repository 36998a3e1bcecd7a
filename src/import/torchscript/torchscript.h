// TorchScript files, .pt and .ptl: a zip archive of a pickled module, its tensors, and its code in a subset
// of Python. Tracing interprets that code on graph values, so calls are inlined, loops unroll, and branches
// on constants and shapes vanish.
#pragma once

#include "import/import.h"

namespace sprat::torchscript {

// For any zip archive. One that is no TorchScript file fails, saying what it is.
ImportedModel import_archive(const ImportRequest& request);

}  // namespace sprat::torchscript
