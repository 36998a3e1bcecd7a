// Payloads that were compiled for other hardware. They cannot run here, but they can be described.
#pragma once

#include "import/pte/program.h"

namespace sprat::pte {

using Details = decltype(DelegateInfo::details);

DelegateInfo describe_delegate(const Delegate& delegate);

// Which hardware a backend needs, and how to export the model so that it runs here.
std::string explain_backend(const std::string& backend);

// The NPU, its memory and its operations. Fails if the payload is damaged.
void describe_ethos_u(const Bytes& payload, Details& details);

}  // namespace sprat::pte
