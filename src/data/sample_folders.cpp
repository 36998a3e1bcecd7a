// Finds the samples in folders.
#include <algorithm>

#include "base/failure.h"
#include "data/files.h"
#include "data/image.h"
#include "data/sample_list.h"
#include "data/source.h"

namespace sprat::data {
namespace {

namespace fs = std::filesystem;

// Told by its content. Fails for what was meant as a sample and cannot serve, such as a WebP.
bool is_sample(const fs::path& path, bool checks_whole) {
  std::error_code ignored;
  if (is_hidden(path) || !fs::is_regular_file(path, ignored)) return false;
  const std::string start = read_part(path, 0, bytes_to_tell_kind);
  // Office documents are zip archives too.
  if (is_npz(start) && !checks_whole && path.extension() == ".npz") return true;
  if (is_npz(start)) return at_place(path.string(), [&] { return !decode_npz(read_file(path)).empty(); });
  if (is_image(start) && !checks_whole) return true;
  if (is_image(start))
    return at_place(path.string(), [&] { return decode_image(read_file(path), 3).height > 0; });
  if (const auto kind = kind_of_file(start); kind && kind->family <= FileKind::Family::video)
    at_place(path.string(), [&] { refuse_known_kind(start); });
  return is_npy(start);
}

// Never in hidden folders, which hold thumbnails and notebooks' copies.
std::vector<fs::path> files_under(const fs::path& folder, bool to_any_depth) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, error),
       end;
       !error && entry != end; entry.increment(error)) {
    if (!to_any_depth || is_hidden(entry->path())) entry.disable_recursion_pending();
    if (!is_folder(entry->path())) files.push_back(entry->path());
  }
  if (error) fail(Code::io_error, "{}: cannot list it: {}", folder.string(), error.message());
  return files;
}

std::vector<std::string> samples_in(const fs::path& folder, FolderSearch search, const Log& log) {
  const std::vector<fs::path> files = files_under(folder, search.all_subfolders);
  std::vector<std::string> samples;
  std::string first_fault;
  for (size_t i = 0; i < files.size(); ++i) {
    if (!log.goes_on("checking the samples", static_cast<double>(i) / static_cast<double>(files.size())))
      fail(Code::invalid_option, "interrupted");
    const Result<bool> usable = guarded({}, [&] { return is_sample(files[i], search.checks_whole_files); });
    if (!usable && first_fault.empty()) first_fault = ". Among them, " + usable.error().message;
    if (usable && *usable) samples.push_back(files[i].string());
  }
  if (samples.empty() && !search.all_subfolders) {
    search.all_subfolders = true;
    return samples_in(folder, search, log);
  }
  const size_t skipped = files.size() - samples.size();
  if (samples.empty())
    fail(Code::not_found, "{}: none of its {} files is a JPEG, PNG, .npy or .npz{}", folder.string(), skipped,
         first_fault);
  const std::string found = fmt::format("{}: {} samples; skipped {} other file{}{}", folder.string(),
                                        samples.size(), skipped, skipped == 1 ? "" : "s", first_fault);
  if (first_fault.empty()) {
    log.note(found);
  } else {
    log.warn(found);
  }
  std::ranges::sort(samples);
  return samples;
}

}  // namespace

SampleList list_folders(const std::vector<Source>& sources, FolderSearch search, const Log& log) {
  std::vector<Sample> samples;
  std::vector<fs::path> names;
  const Source* first = nullptr;
  for (size_t i = 0; i < sources.size(); ++i) {
    if (!is_folder(sources[i])) continue;
    const std::vector<std::string> files = samples_in(sources[i].place, search, log);
    if (first == nullptr) {
      first = &sources[i];
      samples.assign(files.size(), sources);
      for (const std::string& file : files) names.push_back(fs::path(file).lexically_relative(first->place));
    }
    if (files.size() != samples.size())
      fail(Code::invalid_input, "{}: it holds {} samples, and {} holds {}", sources[i].place, files.size(),
           first->place, samples.size());
    for (size_t index = 0; index < files.size(); ++index) samples[index][i].place = files[index];
  }
  SampleList list = list_of(std::move(samples));
  list.files = std::move(names);
  return list;
}

}  // namespace sprat::data
