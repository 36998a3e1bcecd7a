// Weights that an ONNX file keeps in other files. Those must lie in the model's folder, or for a model in
// Hugging Face's cache, among that cache's blobs.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "import/import.h"

namespace sprat::onnx {

class ExternalData {
 public:
  explicit ExternalData(const ImportRequest& request) : request_(request) {}

  // The whole of a file, or nothing if it is missing. Fails if `location` leads out of the folder.
  const std::optional<Bytes>& open(std::string_view location);
  std::vector<std::string> missing() const;

 private:
  std::optional<Bytes> find(std::string_view location) const;

  const ImportRequest& request_;
  std::map<std::string_view, std::optional<Bytes>> files_;
};

}  // namespace sprat::onnx
