// Every primitive. Each function checks its operands, which come from untrusted files, and throws Failure.
#pragma once

#include "ops/codes.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/generate.h"
#include "ops/index.h"
#include "ops/layout.h"
#include "ops/matmul.h"
#include "ops/normalize.h"
#include "ops/pool.h"
#include "ops/quantize.h"
#include "ops/reduce.h"
#include "ops/sizes.h"
