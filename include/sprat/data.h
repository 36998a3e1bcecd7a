// From what a user has, photos and NumPy arrays in files or in memory, to what a model takes. Link
// `sprat::data`; the engine does not need it.
#pragma once

#include <set>
#include <variant>

#include "sprat/measure/subject.h"
#include "sprat/quantize.h"

namespace sprat::data {

// What is given for one input. An .npz may serve several.
struct Source {
  struct Path {};     // `place` is a .npy, .npz, JPEG or PNG file, or where samples are meant, a folder.
  struct Numbers {};  // `place` is one number for every element, or all of them: "1,2,3".
  using Bytes = std::shared_ptr<const std::string>;  // The content of such a file.
  // As in an .npz: they go by their names, and those that name no input are ignored.
  using Arrays = std::vector<std::pair<std::string, Tensor>>;

  std::string name;   // Of the input. Sources with none fill the remaining inputs in order.
  std::string place;  // Messages begin with it.
  std::variant<Path, Numbers, Bytes, Tensor, Arrays> content;
};

// The inputs of one call.
using Sample = std::vector<Source>;

// Many calls.
struct Dataset {
  // One for each input. A folder gives a file to each sample.
  std::vector<Source> sources;
  // Or one by one. They may differ in shape, and any `sources` then join each of them.
  std::vector<Sample> samples;
  // Their true classes: numbers in the samples' order, or a text file as docs/quantize.md describes. Without
  // these, a folder for each class gives them.
  std::optional<Source> labels = {};

  bool empty() const { return sources.empty() && samples.empty(); }
};

enum class Normalization { imagenet, unit, signed_unit, none };

// "imagenet", "unit", "signed" or "none".
std::optional<Normalization> parse_normalization(std::string_view name);

// Which numbers a model gets for the 256 levels of a pixel. `mean` and `deviation` apply to values from 0 to
// 1, and have one number, or one each for red, green and blue.
struct LevelOptions {
  std::optional<Normalization> normalization;
  std::vector<double> mean;
  std::vector<double> deviation;
};

inline constexpr int64_t largest_image_side = 16384;

// As torchvision's Resize, CenterCrop and Normalize. Whatever is empty gets a default that suits the input.
struct ImageOptions {
  Shape resize;  // The shorter side, or height and width.
  Shape crop;    // A square's side, or height and width.
  LevelOptions levels;
  bool bgr = false;
};

// Hears what was done to the data, and what looks wrong with it. By default nobody does. Copies are one log.
class Log {
 public:
  enum class Level { note, warning };
  using Listener = std::function<void(Level level, std::string_view text)>;

  Log() = default;
  // `progress` hears of long work, such as checking a folder of photos. Stopping that is an error.
  explicit Log(Listener listener, measure::Progress progress = {})
      : listener_(std::move(listener)), progress_(std::move(progress)) {}

  void note(std::string_view text) const { say(Level::note, text); }
  void warn(std::string_view text) const { say(Level::warning, text); }
  // Only the first on each topic is heard, since samples come by the hundred.
  void warn_once(const std::string& topic, std::string_view text) const {
    if (topics_->insert(topic).second) warn(text);
  }
  bool goes_on(std::string_view activity, double fraction) const {
    return !progress_ || progress_(activity, fraction);
  }
  // The same log with each note heard once, or with none heard.
  Log with_notes_once() const;
  Log without_notes() const;

 private:
  void say(Level level, std::string_view text) const {
    if (listener_) listener_(level, text);
  }

  Listener listener_;
  measure::Progress progress_;
  std::shared_ptr<std::set<std::string>> topics_ = std::make_shared<std::set<std::string>>();
};

// One call's inputs, each in the type and shape that the model takes, where that loses and guesses nothing.
Result<std::vector<Tensor>> read_inputs(const Sample& sample, const measure::Subject& subject,
                                        const ImageOptions& image = {}, const Log& log = {});

// For `bench` and `profile`. A folder gives one sample for each of its files, or if it has none, for those of
// its subfolders. A source that is no folder serves every sample.
Result<measure::Samples> open_samples(const Dataset& dataset, const ImageOptions& image = {},
                                      const Log& log = {});

// For `quantize_model`. Folders are searched to any depth, and arrays hold samples along their first axis.
// One sample is in memory at a time, unless an array is in an .npz or in Fortran order. `subject` must
// outlive the result.
Result<SampleSource> open_calibration(const Dataset& dataset, const measure::Subject& subject,
                                      const ImageOptions& image = {}, const Log& log = {});

// For `compare`: all that `open_samples` or `open_calibration` takes. Arrays are one call if they fit one,
// and hold fewer than 32 rows or a shape was chosen. An image is transposed for the model that has its
// channels at the other end. If only one model is quantized, its range chooses how images are normalised
// for both. Both subjects must outlive the result.
Result<measure::Samples> open_comparison(const Dataset& dataset, const measure::Subject& a,
                                         const measure::Subject& b, const ImageOptions& image = {},
                                         const Log& log = {});

}  // namespace sprat::data
