// Tells what a file is from its first bytes. For one that is no model, says what it is instead.
#include "import/import.h"

#include <algorithm>

#include "base/failure.h"
#include "base/stand_in.h"
#include "import/onnx/onnx.h"
#include "import/pte/pte.h"
#include "import/tflite/tflite.h"
#include "import/torchscript/torchscript.h"
#include "sprat/file_kind.h"

namespace sprat {
namespace {

using namespace std::string_view_literals;

bool has(std::string_view file, size_t offset, std::string_view bytes) {
  return offset <= file.size() && file.substr(offset).starts_with(bytes);
}

// ONNX has no signature. Its writers start with field 1, a small version number, and then another field of
// the model: a name, a domain, a version, a text or the graph.
bool is_onnx(std::string_view file) {
  return file.size() > 2 && file[0] == 0x08 && file[1] > 0 && file[1] < 100 &&
         "\x12\x1a\x22\x28\x32\x3a\x42\x72"sv.find(file[2]) != std::string_view::npos;
}

bool is_text(std::string_view file) {
  return std::ranges::all_of(file.substr(0, 256), [](unsigned char letter) {
    return letter >= ' ' || letter == '\n' || letter == '\r' || letter == '\t';
  });
}

[[noreturn]] void fail_as_left_out(const char* option) {
  fail(Code::unsupported, "this build of sprat leaves out the file's format. Build it with -D{}=ON", option);
}

[[noreturn]] void explain(std::string_view file) {
  constexpr Code code = Code::unknown_format;
  if (file.empty()) fail(Code::invalid_model, "the file is empty. A download or an export may have failed");
  if (has(file, 0, "PK\x03\x04"))
    fail(code,
         "this is a zip archive, such as a TorchScript file, and this build of sprat leaves TorchScript out");
  if (const std::optional<FileKind> kind = kind_of_file(file)) {
    if (*kind->advice != '\0') fail(code, "this is {}. {}", kind->name, kind->advice);
    const bool is_input = kind->family == FileKind::Family::image || kind->family == FileKind::Family::array;
    fail(code, "this is {}, not a model{}", kind->name,
         is_input ? ". Give the model first, and then its input" : "");
  }
  refuse_stand_in(file);
  // A model that is cut off within its first offset may happen to be a letter.
  if (file.size() > 1 && is_text(file)) {
    fail(code, "this is text, not a model. It starts with '{}'",
         printable(file.substr(0, std::min<size_t>(file.find('\n'), 60))));
  }
  if (file.size() < 8) {
    fail(Code::invalid_model, "the file has only {} bytes. It is cut off; copy or download it again",
         file.size());
  }
  if (has(file, 4, "ET") || has(file, 4, "BP")) {
    fail(Code::unsupported,
         "this is an ExecuTorch file of format '{}', and sprat reads ET12 and BP08. Export it "
         "with a released version of ExecuTorch",
         printable(file.substr(4, 4)));
  }
  fail(code,
       "this is not a model that sprat reads: at byte 4 a .pte file has ET12 and a .tflite file TFL3, and "
       "this has '{}'",
       printable(file.substr(4, 4)));
}

}  // namespace

ImportedModel import_model(const ImportRequest& request) {
  const std::string_view file = request.file.text();
#ifndef SPRAT_WITHOUT_PTE
  if (has(file, 4, "ET12")) return pte::import_program(request);
  if (has(file, 4, "BP08")) return pte::import_bundle(request);
#endif
  if (has(file, 4, "ET12") || has(file, 4, "BP08")) fail_as_left_out("SPRAT_PTE");
#ifndef SPRAT_WITHOUT_TFLITE
  if (has(file, 4, "TFL3")) return tflite::import_file(request);
#endif
  if (has(file, 4, "TFL3")) fail_as_left_out("SPRAT_TFLITE");
#ifndef SPRAT_WITHOUT_ONNX
  if (is_onnx(file)) return onnx::import_file(request);
#endif
  if (is_onnx(file)) fail_as_left_out("SPRAT_ONNX");
#ifndef SPRAT_WITHOUT_TORCHSCRIPT
  if (has(file, 0, "PK\x03\x04")) return torchscript::import_archive(request);
#endif
  explain(file);
}

}  // namespace sprat
