#include "sprat/sprat.h"

const char* sprat::version() { return SPRAT_VERSION; }
