// File to graph. Loading checks the container and describes the methods; a method becomes a graph only when
// its input shapes are known. So an importer always works with concrete shapes, and shape arithmetic, dynamic
// dimensions and branches on shapes need no support from the rest of the engine.
#pragma once

#include <functional>
#include <vector>

#include "base/bytes.h"
#include "graph/graph.h"
#include "sprat/model_info.h"

namespace sprat {

// Adds a method's nodes to a graph that holds only its inputs, and sets the graph's outputs. The inputs have
// the dtypes of the method's TensorInfo, shapes within its bounds, and no Quant. Several threads may trace at
// once.
using Tracer = std::function<void(Graph&)>;

struct ImportedModel {
  ModelInfo info;               // The caller fills in `source`, `file_bytes` and missing default shapes.
  std::vector<Tracer> tracers;  // One for each method; never called for a method with a blocker.
};

struct ImportRequest {
  Bytes file;                     // Aligned to 16 bytes.
  std::vector<Bytes> data_files;  // Likewise.
  std::filesystem::path folder;   // Of the model's file; empty if it has none.
  Limits limits;
};

// Tells the format from the content. Throws Failure; the caller puts the file's name before the message.
ImportedModel import_model(const ImportRequest& request);

}  // namespace sprat
