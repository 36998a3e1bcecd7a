#pragma once

#include <mutex>

#include "import/import.h"
#include "plan/weight_cache.h"
#include "sprat/model.h"

namespace sprat {

struct Model::Impl {
  ImportRequest request;  // Keeps the files mapped, since fingerprints name weights by their address.
  ImportedModel imported;
  std::shared_ptr<WeightCache> weights = std::make_shared<WeightCache>();  // Models of one file may share it.

  // What `input_ranges` found last. It holds for all sizes that pass the guards of that trace.
  struct KnownRanges {
    std::mutex mutex;
    size_t method = 0;
    std::vector<int> ranks;
    std::shared_ptr<Symbols> symbols;
    std::vector<std::optional<RealRange>> ranges;
  } known_ranges;

  // `source` names it in messages.
  static Model open(ImportRequest request, const std::string& source);

  // For the parts of the engine that work on a whole model.
  static Impl& of(const Model& model) { return *model.impl_; }
  static const std::shared_ptr<Impl>& shared(const Model& model) { return model.impl_; }
  static Model as_model(std::shared_ptr<Impl> impl) { return Model(std::move(impl)); }

  // Fails, listing the methods, if there is no such method.
  size_t method_index(std::string_view name) const;
};

}  // namespace sprat
