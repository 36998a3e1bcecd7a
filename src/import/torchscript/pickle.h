#pragma once

#include "import/torchscript/archive.h"
#include "import/torchscript/datum.h"

namespace sprat::torchscript {

// The value in the entry `name`.pkl, whose storages are in the folder `name`. Nothing that the pickle names
// is run: it may build tensors, containers and the archive's own classes, and any other name is refused.
//
// The example inputs of a trace are saved without their contents, and are read with `only_types`.
Datum unpickle(const Archive& archive, const std::string& name, Heap& heap, bool only_types = false);

}  // namespace sprat::torchscript
