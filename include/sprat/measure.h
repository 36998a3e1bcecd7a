// Benchmarks, profiles, comparisons and their reports. Link `sprat::measure`; the engine does not need it.
#pragma once

#include "sprat/measure/bench.h"
#include "sprat/measure/compare.h"
#include "sprat/measure/generation.h"
#include "sprat/measure/inspect.h"
#include "sprat/measure/profile.h"
#include "sprat/measure/report.h"
