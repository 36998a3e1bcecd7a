#include "files.h"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "failure.h"
#include "parse.h"

namespace sprat::cli {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void stop_for_errno(const char* action, const fs::path& path, int number) {
  stop(number == ENOENT ? Code::not_found : Code::io_error, "{}: cannot {} it: {}", path.string(), action,
       std::strerror(number));
}

// Returns errno, or 0.
int write_whole(const fs::path& path, const char* mode, std::string_view contents) {
  std::FILE* file = std::fopen(path.c_str(), mode);
  if (!file) return errno;
  const int failure = std::fwrite(contents.data(), 1, contents.size(), file) == contents.size() ? 0 : errno;
  return std::fclose(file) != 0 && failure == 0 ? errno : failure;
}

}  // namespace

std::string read_file(const fs::path& path) { return read_part(path, 0, SIZE_MAX); }

std::string read_part(const fs::path& path, size_t offset, size_t size) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rb"), close);
  if (!file || (offset != 0 && fseeko(file.get(), static_cast<off_t>(offset), SEEK_SET) != 0))
    stop_for_errno("read", path, errno);
  std::string contents;
  char block[1 << 16];
  while (const size_t count =
             std::fread(block, 1, std::min(sizeof block, size - contents.size()), file.get()))
    contents.append(block, count);
  if (std::ferror(file.get())) stop_for_errno("read", path, errno);
  return contents;
}

void write_file(const fs::path& path, std::string_view contents) {
  std::error_code ignored;
  // A pipe or a device must not be replaced.
  if (fs::is_other(path, ignored)) {
    if (const int failure = write_whole(path, "wb", contents)) stop_for_errno("write", path, failure);
    return;
  }
  const fs::path resolved = fs::canonical(path, ignored);
  const fs::path& target = resolved.empty() ? path : resolved;
  const fs::path partial = fmt::format("{}.{}.partial", target.string(), getpid());
  int failure = write_whole(partial, "wbx", contents);
  if (failure == 0 && std::rename(partial.c_str(), target.c_str()) != 0) failure = errno;
  if (failure == 0) return;
  fs::remove(partial, ignored);
  stop_for_errno("write", path, failure);
}

std::vector<fs::path> files_in(const fs::path& folder, std::initializer_list<std::string_view> extensions) {
  std::error_code error;
  const fs::directory_iterator entries(folder, error);
  if (error) stop_for_errno("list", folder, error.value());
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : entries) {
    std::string extension = entry.path().extension().string();
    for (char& letter : extension)
      letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    const bool wanted = std::find(extensions.begin(), extensions.end(), extension) != extensions.end();
    const bool hidden = entry.path().filename().string().starts_with('.');
    if (wanted && !hidden && !is_folder(entry.path())) files.push_back(entry.path());
  }
  std::sort(files.begin(), files.end());
  return files;
}

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

std::vector<std::string> read_lines(const fs::path& path) {
  std::string text = read_file(path);
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  std::erase(text, '\r');
  std::vector<std::string> lines = split(text, '\n');
  while (!lines.empty() && lines.back().find_first_not_of(" \t") == std::string::npos) lines.pop_back();
  return lines;
}

}  // namespace sprat::cli
