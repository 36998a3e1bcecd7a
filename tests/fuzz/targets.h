// What the fuzzer does with an input, and the tests with each of its findings.
#pragma once

#include <string_view>

namespace sprat::fuzz {

// Uses `bytes` in every way that a file of this target can be used. Any error that blames the file is fine.
// Throws std::logic_error for one that blames sprat, and for integer results that differ from the
// references'. The targets are "ptd", "tokenizer", "template", "npy", and for models "pte", "onnx",
// "tflite", "zip", "pickle" and "script".
void exercise(std::string_view target, std::string_view bytes);

}  // namespace sprat::fuzz
