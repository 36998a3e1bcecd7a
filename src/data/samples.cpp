// The samples that a measurement goes through.
#include "base/failure.h"
#include "data/files.h"
#include "data/inputs.h"
#include "data/source.h"

namespace sprat::data {
namespace {

// Names the images and sounds that are left out, which the user meant to be samples.
std::vector<std::filesystem::path> sample_files(const std::string& folder, const Log& log) {
  auto files = files_in(folder, {".npy", ".npz", ".jpg", ".jpeg", ".png"});
  const auto others = files_in(folder, {".webp", ".tif", ".tiff", ".bmp", ".gif", ".heic", ".avif", ".jxl",
                                        ".jp2", ".ppm", ".pgm", ".wav", ".flac", ".mp3", ".ogg", ".m4a"});
  std::string left_out;
  if (!others.empty()) {
    const Result<bool> first = guarded({}, [&] {
      refuse_known_kind(read_part(others[0], 0, bytes_to_tell_kind));
      return true;
    });
    left_out = fmt::format("skipped {} file{}, such as {}{}", others.size(), others.size() == 1 ? "" : "s",
                           others[0].filename().string(), first ? "" : ": " + first.error().message);
  }
  if (files.empty()) {
    fail(Code::not_found, "{}: the folder holds no .npy, .npz, JPEG or PNG file{}{}", folder,
         left_out.empty() ? "" : "; ", left_out);
  }
  if (!left_out.empty()) log.warn(fmt::format("{}: {}", folder, left_out));
  return files;
}

// Folders give one file to each sample, in order of name, and other sources repeat.
std::vector<Sample> expand_folders(const std::vector<Source>& sources, const Log& log) {
  std::vector<Sample> samples;
  for (size_t i = 0; i < sources.size(); ++i) {
    if (std::holds_alternative<Source::Numbers>(sources[i].content) || !is_folder(sources[i])) continue;
    const std::string& folder = sources[i].place;
    const auto files = sample_files(folder, log);
    if (samples.empty()) samples.assign(files.size(), sources);
    if (files.size() != samples.size()) {
      fail(Code::invalid_input, "{}: the folder holds {} samples, and an earlier one {}", folder,
           files.size(), samples.size());
    }
    for (size_t sample = 0; sample < files.size(); ++sample)
      samples[sample][i].place = files[sample].string();
  }
  if (samples.empty() && !sources.empty()) samples.push_back(sources);
  return samples;
}

}  // namespace

Result<measure::Samples> open_samples(const Dataset& dataset, const ImageOptions& image, const Log& log,
                                      std::vector<Model> compared) {
  return guarded({}, [&]() -> measure::Samples {
    std::vector<Sample> samples =
        dataset.samples.empty() ? expand_folders(named_first(dataset.sources), log) : listed_samples(dataset);
    const size_t count = samples.size();
    // What was done to the first sample stands for all.
    return {count, [samples = std::move(samples), compared = std::move(compared), image,
                    first_log = log.with_notes_once(),
                    later_log = log.without_notes()](size_t index, const measure::Subject& subject) {
              return guarded({}, [&] {
                return read_sample(samples.at(index), subject, image, index == 0 ? first_log : later_log,
                                   compared);
              });
            }};
  });
}

}  // namespace sprat::data
