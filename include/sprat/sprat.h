// The engine's API: load a Model, create a Session, run it on Tensors.
#pragma once

#include "sprat/model.h"
#include "sprat/session.h"
#include "sprat/tensor.h"
