// Writes a .tflite file of builtin operators, with images channels-last. Tensors are named after their
// layers.
#pragma once

#include "emit/file_writer.h"

namespace sprat::emit::tflite {

std::unique_ptr<FileWriter> make_writer(const WriteJob& job);

}  // namespace sprat::emit::tflite
