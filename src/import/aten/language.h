// `llama::`, the custom operators of ExecuTorch's language models.
#pragma once

#include "import/aten/operators.h"

namespace sprat::aten {

// The positions of the caches that an operator writes besides its result. If there are any, its lowering
// gives a list: the result, then their new contents.
std::vector<size_t> written_caches(const Operator& known);

}  // namespace sprat::aten
