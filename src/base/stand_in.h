#pragma once

#include <string_view>

namespace sprat {

// Fails if these are what a clone or a download leaves in place of a file: a Git LFS pointer, or a web page.
void refuse_stand_in(std::string_view contents);

}  // namespace sprat
