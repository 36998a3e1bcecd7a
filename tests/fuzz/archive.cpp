#include "archive.h"

namespace sprat::fuzz {

void put_little_endian(std::string& out, std::initializer_list<std::pair<uint64_t, size_t>> numbers) {
  for (const auto& [value, size] : numbers) out.append(reinterpret_cast<const char*>(&value), size);
}

std::string archive_of(const std::vector<std::pair<std::string, std::string>>& entries) {
  std::string body;
  std::string directory;
  for (const auto& [name, contents] : entries) {
    std::string shared(14, '\0');
    put_little_endian(shared, {{contents.size(), 4}, {contents.size(), 4}, {name.size(), 2}, {0, 2}});
    directory += "PK\1\2" + std::string(2, '\0') + shared + std::string(10, '\0');
    put_little_endian(directory, {{body.size(), 4}});
    directory += name;
    body += "PK\3\4" + shared + name + contents;
  }
  std::string end = "PK\5\6";
  put_little_endian(
      end,
      {{0, 4}, {entries.size(), 2}, {entries.size(), 2}, {directory.size(), 4}, {body.size(), 4}, {0, 2}});
  return body + directory + end;
}

}  // namespace sprat::fuzz
