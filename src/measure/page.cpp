#include "measure/page.h"

#include <fmt/format.h>

namespace sprat::measure {
namespace {

// The build wraps the files of page/ in string literals.
constexpr std::string_view style =
#include "page_style.inc"
    ;
constexpr std::string_view script =
#include "page_script.inc"
    ;

}  // namespace

std::string make_page(std::string_view view, std::string_view json) {
  // JSON has '<' only inside strings, where the escape means the same and cannot end the script element.
  std::string data;
  for (const char letter : json)
    data += letter == '<' ? std::string_view("\\u003c") : std::string_view(&letter, 1);
  return fmt::format(R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<title>sprat {0}</title>
<style>{1}</style>
<main></main>
<noscript>This report is drawn by a script inside it. Please allow scripts.</noscript>
<script type="application/json" id="report">{2}</script>
<script>{3}
show({0}View);
</script>
</html>
)",
                     view, style, data, script);
}

}  // namespace sprat::measure
