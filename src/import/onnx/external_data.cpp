#include "import/onnx/external_data.h"

#include <algorithm>

#include "base/failure.h"
#include "base/stand_in.h"
#include "base/system.h"

namespace sprat::onnx {

namespace fs = std::filesystem;

namespace {

// Hugging Face's cache keeps a model in REPO/snapshots/REVISION as links to files in REPO/blobs, which may be
// links again to a store beside REPO that all repositories share. Both paths are canonical, so a `blobs` that
// is itself a link, or a link inside one, leads nowhere else.
bool is_cached_blob(const fs::path& target, const fs::path& folder) {
  for (fs::path revision = folder; revision.has_relative_path(); revision = revision.parent_path()) {
    if (revision.parent_path().filename() != "snapshots") continue;
    const fs::path repository = revision.parent_path().parent_path();
    if (target.parent_path() == repository / "blobs") return true;
    const fs::path store = repository.parent_path() / "blobs";
    std::error_code ignored;
    if (target.parent_path().parent_path() == store &&
        fs::exists(store / ".huggingface-shared-blobs", ignored))
      return true;
  }
  return false;
}

}  // namespace

const std::optional<Bytes>& ExternalData::open(std::string_view location) {
  if (const auto known = files_.find(location); known != files_.end()) return known->second;
  const std::string place = fmt::format("external data '{}'", printable(location));
  return files_.emplace(location, at_place(place, [&] { return find(location); })).first->second;
}

std::vector<std::string> ExternalData::missing() const {
  std::vector<std::string> names;
  for (const auto& [location, bytes] : files_) {
    if (!bytes) names.emplace_back(location);
  }
  return names;
}

std::optional<Bytes> ExternalData::find(std::string_view location) const {
  const fs::path relative = utf8_path(location);
  require(!location.empty() && location.find('\0') == std::string_view::npos, "this is no file's name");
  require(!relative.has_root_path() && std::ranges::find(relative, fs::path("..")) == relative.end(),
          "the path leads out of the model's folder, and sprat reads nothing there");

  // The user may name the file, as for a model that has no folder.
  if (!request_.data_files.empty()) {
    if (request_.data_files.size() == 1 && files_.empty()) return request_.data_files[0];
    fail(Code::invalid_option,
         "a data file can be given only for an ONNX model with exactly one. Keep them beside the model");
  }
  if (request_.folder.empty()) return {};

  std::error_code error;
  const fs::path folder = fs::canonical(request_.folder, error);
  const fs::path target = error ? fs::path() : fs::weakly_canonical(folder / relative, error);
  if (error) fail(Code::io_error, "cannot follow the path: {}", error.message());
  require(std::ranges::mismatch(folder, target).in1 == folder.end() || is_cached_blob(target, folder),
          "a link leads out of the model's folder, and sprat reads nothing there. Copy the file into the "
          "folder, or name it yourself (--data FILE)");
  if (!fs::exists(target, error)) return {};
  Bytes data = Bytes::from_file(target);
  refuse_stand_in(data.text());
  return data;
}

}  // namespace sprat::onnx
