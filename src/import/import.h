// File to graph. Loading checks the container and describes the methods. A method becomes a graph when it is
// first called, by interpreting the file with that call's sizes, which may be open (graph/dim.h).
#pragma once

#include <vector>

#include "base/bytes.h"
#include "graph/graph.h"
#include "sprat/model_info.h"

namespace sprat {

struct ImportedModel {
  ModelInfo info;  // The caller fills in `source`, `file_bytes` and missing default shapes.
  // One for each method; never called for a method with a blocker. The graph's inputs have the dtypes of the
  // method's TensorInfo, shapes within its bounds, and no Quant.
  std::vector<Tracer> tracers;
};

struct ImportRequest {
  Bytes file;                     // Aligned to 16 bytes.
  std::vector<Bytes> data_files;  // Likewise.
  std::filesystem::path folder;   // Of the model's file; empty if it has none.
  Limits limits;
  TfliteRounding rounding = TfliteRounding::litert;
  size_t list_length = 0;  // As in LoadOptions.
};

// Tells the format from the content. Throws Failure; the caller puts the file's name before the message.
ImportedModel import_model(const ImportRequest& request);

}  // namespace sprat
