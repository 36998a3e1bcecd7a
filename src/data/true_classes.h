// Finds the class that each sample truly has.
#pragma once

#include "sprat/data.h"

namespace sprat::data {

// `files` are the samples' paths within their folder, if they have any. With no `given` labels, a folder for
// each class gives them.
Labels true_classes(const std::optional<Source>& given, const std::vector<std::filesystem::path>& files,
                    const MethodInfo& method);

}  // namespace sprat::data
