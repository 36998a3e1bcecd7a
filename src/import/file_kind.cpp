#include "sprat/file_kind.h"

namespace sprat {
namespace {

using namespace std::string_view_literals;
using Family = FileKind::Family;

struct Signature {
  size_t offset;
  std::string_view bytes;
  FileKind kind;
};

constexpr const char* unpack_it = "Unpack it first";
constexpr const char* export_it =
    "It holds weights and no program. Export the model to .pte with torch.export and ExecuTorch";
constexpr const char* get_onnx = "sprat does not read that format. Export the model as ONNX";

constexpr FileKind tiff_image = {Family::image, "a TIFF image"};
constexpr FileKind heic_image = {Family::image, "a HEIC image"};
constexpr FileKind jpeg_xl_image = {Family::image, "a JPEG XL image"};
constexpr FileKind netpbm_image = {Family::image, "a PGM or PPM image"};
constexpr FileKind mp3_sound = {Family::sound, "an MP3 sound file"};
constexpr FileKind old_checkpoint = {Family::weights, "a Python pickle, such as an old torch.save checkpoint",
                                     export_it};

// The first that fits counts, so the short ones come last.
constexpr Signature signatures[] = {
    {4, "ET12", {Family::model, "an ExecuTorch model"}},
    {4,
     "FT01",
     {Family::weights, "a .ptd file",
      "It holds only a model's weights. Give the .pte as the model, and this file as its data (--data)"}},
    {4,
     "PTMF",
     {Family::model, "a PyTorch Mobile file in the FlatBuffers format",
      "Save it again without _use_flatbuffer"}},
    {4,
     "ORTM",
     {Family::model, "an ONNX Runtime model in the ORT format (.ort)",
      "sprat does not read that format. Give the .onnx file that it was made from"}},
    {4, "TFL3", {Family::model, "a LiteRT (TensorFlow Lite) model"}},
    {0, "LITERTLM", {Family::model, "a LiteRT-LM bundle", "Give one of the .tflite files inside it"}},
    {0, "GGUF", {Family::model, "a GGUF model", get_onnx}},
    {0, "ftrt", {Family::model, "a TensorRT engine", get_onnx}},
    {0, "RKNN", {Family::model, "an RKNN model", get_onnx}},
    {0, "7767517", {Family::model, "an ncnn model", get_onnx}},
    {0, "\x89HDF", {Family::model, "an HDF5 file, such as a Keras model", get_onnx}},
    {0, "\x80\x02\x8a", old_checkpoint},
    {0, "\x80\x04\x95", old_checkpoint},
    {0, "\x80\x05\x95", old_checkpoint},

    {0, "\x89PNG", {Family::image, "a PNG image"}},
    {0, "\xff\xd8\xff", {Family::image, "a JPEG image"}},
    {0, "GIF8", {Family::image, "a GIF image"}},
    {8, "WEBP", {Family::image, "a WebP image"}},
    {0, "II*\0"sv, tiff_image},
    {0, "MM\0*"sv, tiff_image},
    {0, "II+\0"sv, tiff_image},
    {0, "MM\0+"sv, tiff_image},
    {4, "ftypavi", {Family::image, "an AVIF image"}},
    {4, "ftyphei", heic_image},
    {4, "ftypmif1", heic_image},
    {4, "JXL \r\n", jpeg_xl_image},
    {4, "jP  \r\n", {Family::image, "a JPEG 2000 image"}},
    {0, "v/1\x01", {Family::image, "an OpenEXR image"}},
    {0, "8BPS", {Family::image, "a Photoshop image"}},
    {128, "DICM", {Family::image, "a DICOM image"}},

    {8, "WAVE", {Family::sound, "a WAV sound file"}},
    {8, "AIF", {Family::sound, "an AIFF sound file"}},
    {0, "fLaC", {Family::sound, "a FLAC sound file"}},
    {0, "OggS", {Family::sound, "an Ogg sound file"}},
    {4, "ftypM4A", {Family::sound, "an M4A sound file"}},
    {4, "ftyp", {Family::video, "an MP4 or QuickTime video"}},
    {8, "AVI LIST", {Family::video, "an AVI video"}},
    {0, "\x1a\x45\xdf\xa3", {Family::video, "a WebM or Matroska video"}},

    {0, "\x93NUMPY", {Family::array, "a NumPy array"}},
    {0, "MATLAB ", {Family::array, "a MATLAB file"}},
    {0, "PAR1", {Family::array, "a Parquet table"}},
    {0, "%PDF", {Family::document, "a PDF document"}},

    {0, "PK\x03\x04", {Family::archive, "a zip archive", unpack_it}},
    {0, "\x28\xb5\x2f\xfd", {Family::archive, "a file compressed with Zstandard", unpack_it}},
    {0, "\xfd\x37zXZ", {Family::archive, "a file compressed with xz", unpack_it}},
    {4, "1AY&SY", {Family::archive, "a file compressed with bzip2", unpack_it}},
    {0, "7z\xbc\xaf", {Family::archive, "a 7z archive", unpack_it}},
    {0, "Rar!\x1a", {Family::archive, "a RAR archive", unpack_it}},
    {257, "ustar", {Family::archive, "a tar archive", unpack_it}},

    {6, "\0\0{\""sv, {Family::weights, "a safetensors file", export_it}},
    {0, "\x1f\x8b", {Family::archive, "a file compressed with gzip", unpack_it}},
    {0, "\xff\x0a", jpeg_xl_image},
    {0, "\xff\xfb", mp3_sound},
    {0, "\xff\xf3", mp3_sound},
    {0, "ID3\x03", mp3_sound},
    {0, "ID3\x04", mp3_sound},
};

}  // namespace

std::optional<FileKind> kind_of_file(std::string_view start) {
  for (const Signature& signature : signatures) {
    if (signature.offset <= start.size() && start.substr(signature.offset).starts_with(signature.bytes))
      return signature.kind;
  }
  // These two start as a text might.
  if (start.size() > 10 && start.starts_with("BM") && start.substr(6, 4) == "\0\0\0\0"sv)
    return FileKind{Family::image, "a BMP image"};
  if (start.starts_with("P5\n") || start.starts_with("P6\n")) return netpbm_image;
  return {};
}

}  // namespace sprat
