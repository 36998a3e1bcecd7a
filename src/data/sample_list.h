// Samples that are listed at once, and read one at a time.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>

#include "sprat/data.h"

namespace sprat::data {

struct SampleList {
  size_t count = 0;
  std::function<Sample(size_t index)> at = {};
  std::vector<std::filesystem::path> files = {};  // Within their folder, if the samples are files.
};

inline SampleList list_of(std::vector<Sample> samples) {
  const auto shared = std::make_shared<const std::vector<Sample>>(std::move(samples));
  return {shared->size(), [shared](size_t index) { return shared->at(index); }};
}

struct FolderSearch {
  // Otherwise only those of a folder without samples of its own, as they often hold outputs and reports.
  bool all_subfolders = false;
  // Decodes every file, so that a damaged one is skipped and does not end a long job.
  bool checks_whole_files = false;
};

// Folders give one file to each sample, in order of name. Any other source serves every sample.
SampleList list_folders(const std::vector<Source>& sources, FolderSearch search, const Log& log);

// Arrays hold samples along their first axis. `subject` must outlive the result.
SampleList list_arrays(const std::vector<Source>& sources, const measure::Subject& subject, const Log& log);

}  // namespace sprat::data
