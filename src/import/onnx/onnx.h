// ONNX files. docs/onnx.md says what is supported.
#pragma once

#include "import/import.h"

namespace sprat::onnx {

ImportedModel import_file(const ImportRequest& request);

}  // namespace sprat::onnx
