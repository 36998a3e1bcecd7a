// LiteRT's .tflite files. docs/tflite.md says what they may hold.
#pragma once

#include "import/import.h"

namespace sprat::tflite {

struct File;

ImportedModel import_file(const ImportRequest& request);
// For a caller that changes what the file declares, such as an input's shape.
ImportedModel import_parsed(File parsed, const Limits& limits);

}  // namespace sprat::tflite
