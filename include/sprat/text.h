// Language models: tokenizers and generation. Link `sprat::text`.
#pragma once

#include "sprat/text/generator.h"
#include "sprat/text/tokenizer.h"
