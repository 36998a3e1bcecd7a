#pragma once

#include "import/import.h"
#include "import/torchscript/syntax.h"

namespace sprat::torchscript {

// A TorchScript file's entries, unpacked and checked, and its code, parsed. It never changes.
class Archive {
 public:
  explicit Archive(const ImportRequest& request);

  // Names are without the top folder. `find` gives null for an entry that is not there.
  const Bytes* find(std::string_view name) const;
  const Bytes& entry(std::string_view name) const;

  Definitions definitions;
  int version = 0;  // Decides the meaning of a few operators.

 private:
  std::map<std::string, Bytes, std::less<>> entries_;
};

}  // namespace sprat::torchscript
