#include "data/files.h"

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "base/failure.h"
#include "base/system.h"
#include "data/numbers.h"

namespace sprat::data {
namespace {

namespace fs = std::filesystem;

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

// What a download or a clone leaves in place of the file that was wanted.
void refuse_stand_in(std::string_view contents) {
  if (contents.starts_with("version https://git-lfs"))
    fail(Code::unknown_format,
         "this is a Git LFS pointer, not the file that it stands for. Run `git lfs pull`");
  const size_t first = std::min(contents.find_first_not_of(" \t\r\n\xef\xbb\xbf"), contents.size());
  const std::string start = lower_case(contents.substr(first, bytes_to_tell_kind));
  if (start.starts_with('<') &&
      (start.find("<!doctype html") != std::string::npos || start.find("<html") != std::string::npos))
    fail(Code::unknown_format, "this is a web page. Download the file from the page's raw or download link");
}

}  // namespace

void fail_for_errno(const char* action, const fs::path& path, int number) {
  fail(number == ENOENT ? Code::not_found : Code::io_error, "{}: cannot {} it: {}", path.string(), action,
       std::strerror(number));
}

std::string read_file(const fs::path& path) { return read_part(path, 0, SIZE_MAX); }

std::string read_part(const fs::path& path, size_t offset, size_t size) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(open_stream(path, offset), close);
  if (!file) fail_for_errno("read", path, errno);
  std::string contents;
  char block[1 << 16];
  while (const size_t count =
             std::fread(block, 1, std::min(sizeof block, size - contents.size()), file.get()))
    contents.append(block, count);
  if (std::ferror(file.get())) fail_for_errno("read", path, errno);
  if (offset == 0) at_place(path.string(), [&] { refuse_stand_in(contents); });
  return contents;
}

std::vector<fs::path> files_in(const fs::path& folder, std::initializer_list<std::string_view> extensions) {
  std::error_code error;
  const fs::directory_iterator entries(folder, error);
  if (error) fail_for_errno("list", folder, error.value());
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : entries) {
    const std::string extension = lower_case(entry.path().extension().string());
    const bool wanted = std::find(extensions.begin(), extensions.end(), extension) != extensions.end();
    if (wanted && !is_hidden(entry.path()) && !is_folder(entry.path())) files.push_back(entry.path());
  }
  std::sort(files.begin(), files.end());
  return files;
}

bool is_hidden(const fs::path& path) { return path.filename().string().starts_with('.'); }

bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

bool is_among(const fs::path& file, std::span<const fs::path> others) {
  std::error_code ignored;
  return std::ranges::any_of(others,
                             [&](const fs::path& other) { return fs::equivalent(file, other, ignored); });
}

std::vector<std::string> read_lines(const fs::path& path) {
  std::string text = read_file(path);
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  if (text.find('\0') != std::string::npos) {
    if (const std::optional<FileKind> kind = kind_of_file(text))
      fail(Code::invalid_input, "{}: this is {}, not text", path.string(), kind->name);
    fail(Code::invalid_input, "{}: this is UTF-16, or no text at all. Save it as UTF-8", path.string());
  }
  const char ending = text.find('\n') == std::string::npos ? '\r' : '\n';
  std::vector<std::string> lines = split(text, ending);
  for (std::string& line : lines) line.erase(line.find_last_not_of(" \t\r") + 1);
  while (!lines.empty() && lines.back().empty()) lines.pop_back();
  return lines;
}

}  // namespace sprat::data
