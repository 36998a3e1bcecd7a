#include "base/stand_in.h"

#include <algorithm>

#include "base/failure.h"

namespace sprat {

void refuse_stand_in(std::string_view contents) {
  if (contents.starts_with("version https://git-lfs")) {
    fail(Code::unknown_format,
         "this is a Git LFS pointer, not the file that it stands for. Run `git lfs pull`, or download the "
         "file itself");
  }
  contents.remove_prefix(std::min(contents.find_first_not_of(" \t\r\n\xef\xbb\xbf"), contents.size()));
  if (!contents.starts_with('<')) return;
  std::string start(contents.substr(0, 256));
  for (char& letter : start)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter + 'a' - 'A') : letter;
  if (start.find("<!doctype html") != std::string::npos || start.find("<html") != std::string::npos)
    fail(Code::unknown_format, "this is a web page. Download the file from the page's raw or download link");
}

}  // namespace sprat
