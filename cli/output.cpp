#include "output.h"

#include "console.h"
#include "data/files.h"
#include "failure.h"

namespace sprat::cli {
namespace {

namespace fs = std::filesystem;

void check_written(const std::optional<WriteError>& error) {
  if (!error) return;
  fail(error->cause == std::errc::no_such_file_or_directory ? Code::not_found : Code::io_error,
       "{}: cannot write it: {}", error->path.string(), error->cause.message());
}

// A rename asks only whether the folder may be written.
void refuse_read_only(const fs::path& path) {
  if (is_read_only(path)) {
    fail(Code::io_error,
         "{}: the file is read-only, so it stays. Write to another, or allow it with chmod u+w",
         path.string());
  }
}

}  // namespace

void write_files(std::span<const OutputFile> files) {
  stop_if_abandoned();
  std::vector<OutputFile> stored;
  for (const OutputFile& file : files) {
    if (is_stream(file.path)) {
      check_written(write_stream(file));
    } else {
      refuse_read_only(file.path);
      stored.push_back(file);
    }
  }
  check_written(replace_files(stored));
}

void write_file(const fs::path& path, std::string_view contents) {
  const OutputFile file = {path, contents};
  write_files({&file, 1});
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail(Code::io_error, "{}: cannot make the folder: {}", folder.string(), error.message());
}

void check_destination(const fs::path& path, std::span<const fs::path> sources) {
  if (path.empty() || is_stream(path)) return;
  if (data::is_folder(path)) fail(Code::io_error, "{}: this is a folder; name a file", path.string());
  const fs::path folder = final_path(path).parent_path();
  if (!data::is_folder(folder)) fail(Code::not_found, "{}: its folder does not exist", path.string());
  if (const std::error_code error = check_writable(folder)) check_written(WriteError{path, error});
  if (data::is_among(path, sources))
    fail(Code::io_error, "{}: this command reads that file itself; write to another", path.string());
  refuse_read_only(path);
}

}  // namespace sprat::cli
