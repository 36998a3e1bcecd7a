#pragma once

#include <string>
#include <string_view>

namespace sprat::measure {

// A page that needs no other file. Its script draws `json` with the view of that name, from page/.
std::string make_page(std::string_view view, std::string_view json);

}  // namespace sprat::measure
