// The engine's module exports the C API as it is. sprat/c_api.ts reads its structs by these offsets.
#include <cstddef>

#include "sprat/c_api.h"

static_assert(offsetof(sprat_tensor, shape) == 8 && offsetof(sprat_tensor, data) == 72 &&
              sizeof(sprat_tensor) == 80);
static_assert(offsetof(sprat_tensor_info, rank) == 8 && offsetof(sprat_tensor_info, shape) == 16 &&
              offsetof(sprat_tensor_info, dynamic) == 80 && offsetof(sprat_tensor_info, zero_point) == 88 &&
              sizeof(sprat_tensor_info) == 104);
