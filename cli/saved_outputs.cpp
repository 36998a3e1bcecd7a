#include "saved_outputs.h"

#include "console.h"
#include "data/files.h"
#include "data/npy.h"
#include "failure.h"
#include "output.h"
#include "parse.h"

namespace sprat::cli {
namespace {

namespace fs = std::filesystem;

bool is_named_as_output(const fs::path& file, size_t from_index) {
  constexpr std::string_view stem = "output";
  const std::string name = file.stem().string();
  const auto index = name.starts_with(stem) ? parse_integers(name.substr(stem.size())) : std::nullopt;
  return index && index->at(0) >= static_cast<int64_t>(from_index) &&
         file == output_path(file.parent_path(), static_cast<size_t>(index->at(0)));
}

// Null if the file may go.
const char* reason_to_keep(const fs::path& file, std::span<const fs::path> sources) {
  std::error_code ignored;
  if (data::is_among(file, sources)) return "this run read it";
  const Result<bool> is_ours = guarded({}, [&] {
    return fs::is_regular_file(fs::symlink_status(file, ignored)) &&
           data::is_encoded_here(data::read_part(file, 0, bytes_to_tell_kind), fs::file_size(file, ignored));
  });
  if (!is_ours || !*is_ours) return "sprat did not write it";
  return is_read_only(file) ? "it is read-only" : nullptr;
}

}  // namespace

fs::path output_path(const fs::path& folder, size_t index) {
  return folder / fmt::format("output{}.npy", index);
}

void save_outputs(std::span<const Tensor> outputs, const fs::path& folder,
                  std::span<const fs::path> sources) {
  std::vector<std::string> contents;
  for (const Tensor& output : outputs) contents.push_back(data::encode_npy(output));
  std::vector<OutputFile> files;
  for (size_t i = 0; i < contents.size(); ++i) files.push_back({output_path(folder, i), contents[i]});
  make_folder(folder);
  write_files(files);

  for (const fs::path& file : data::files_in(folder, {".npy"})) {
    if (!is_named_as_output(file, outputs.size())) continue;
    if (const char* reason = reason_to_keep(file, sources)) {
      print_warning(fmt::format("{} is no output of this run, and stays because {}", file.string(), reason));
    } else if (std::error_code error; fs::remove(file, error)) {
      print_note(fmt::format("removed {}, which an earlier run left", file.string()));
    } else if (error) {
      data::fail_for_errno("remove", file, error.value());
    }
  }
}

}  // namespace sprat::cli
