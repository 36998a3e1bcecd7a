// LiteRT's .tflite files. docs/tflite.md says what they may hold.
#pragma once

#include "import/import.h"

namespace sprat::tflite {

ImportedModel import_file(const ImportRequest& request);

}  // namespace sprat::tflite
