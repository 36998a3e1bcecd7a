// ExecuTorch's files. docs/pte.md says what is supported.
//
//   program      reads the container into plain data
//   describe     works out what `inspect` shows, and whether a method can run
//   interpreter  walks a method's instructions with graph values in place of data, and so builds its graph
//   memory       recovers the flow of data and the state from the file's memory plan
//   xnnpack      opens the XNNPACK delegate's payloads and adds their nodes to the same graph
#pragma once

#include "import/import.h"

namespace sprat::pte {

ImportedModel import_program(const ImportRequest& request);  // .pte
ImportedModel import_bundle(const ImportRequest& request);   // .bpte

}  // namespace sprat::pte
