// Tells what a file is from its first bytes. For one that is no model, says what it is instead.
#include "import/import.h"

#include <algorithm>

#include "base/failure.h"
#include "base/stand_in.h"
#include "import/onnx/onnx.h"
#include "import/pte/pte.h"
#include "import/torchscript/torchscript.h"

namespace sprat {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view bytes;
  const char* explanation;
};

constexpr const char* an_image =
    "this is an image, not a model. Give the model first, and the image as its input";
constexpr const char* an_array =
    "this is a NumPy array, not a model. Give the model first, and the array as its input";
constexpr const char* compressed = "this is a compressed file or an archive. Unpack it first";
constexpr const char* a_pickle =
    "this is a Python pickle, such as an old torch.save checkpoint, which holds weights and no program. "
    "Export the model to .pte with torch.export and ExecuTorch";

constexpr Signature other_files[] = {
    {4, "FT01",
     "this is a .ptd file, which holds only a model's weights. Give the .pte as the model, and this file as "
     "its data (--data)"},
    {0, "\x89PNG", an_image},
    {0, "\xff\xd8\xff", an_image},
    {0, "GIF8", an_image},
    {8, "WEBP", an_image},
    {0, "\x93NUMPY", an_array},
    {0, "PK\x03\x04",
     "this is a zip archive, such as a TorchScript file, and this build of sprat leaves TorchScript out"},
    {4, "PTMF",
     "this is a PyTorch Mobile file in the FlatBuffers format. Save it again without _use_flatbuffer"},
    {0, "\x1f\x8b", compressed},
    {0, "\x28\xb5\x2f\xfd", compressed},
    {0, "\xfd\x37zXZ", compressed},
    {257, "ustar", compressed},
    {0, "\x80\x02\x8a", a_pickle},
    {0, "\x80\x04\x95", a_pickle},
    {4, "TFL3", "this is a TensorFlow Lite model, which sprat does not read"},
    {0, "GGUF", "this is a GGUF model, which sprat does not read"},
    {8, "{\"",
     "this is a safetensors file, which holds weights and no program. Export the model to .pte with "
     "torch.export and ExecuTorch"},
};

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
  for (const Signature& other : other_files) {
    if (has(file, other.offset, other.bytes)) fail(code, "{}", other.explanation);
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
  fail(code, "this is not a model that sprat reads: a .pte file has ET12 at byte 4, and this has '{}'",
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
