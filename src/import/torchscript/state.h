// Attributes of modules that one call sets or writes to, and a later one reads.
//
// Such a value may change its kind and its shape from call to call, and a session's states are buffers of one
// size. So it has a header, which each call looks at first, and its elements lie in the buffer for their
// power of two. A header of zeros stands for the value in the file.
#pragma once

#include <mutex>

#include "import/torchscript/interpreter.h"
#include "import/torchscript/skeleton.h"

namespace sprat::torchscript {

// The texts, dicts and objects that a model's sessions have kept, such as a detector's settings for an
// image's size. They hold no tensors, so a header needs only a position here.
class KeptSettings {
 public:
  // None if there are too many.
  std::optional<size_t> position_of(const Skeleton& setting);
  Skeleton at(size_t position);

 private:
  std::mutex mutex_;
  std::vector<Skeleton> all_;
};

class ModuleState {
 public:
  // Gives each place the value that the last call left.
  ModuleState(Interpreter& interpreter, const std::set<Place>& places, KeptSettings& settings);
  // Leaves those that have changed for the next.
  void store();

 private:
  Datum load(const std::string& key, const Datum& in_file, int depth);
  Datum copy_of(const Datum& in_file, int depth);
  void store(const std::string& key, const Datum& value, int depth);
  void note(const Datum& value, std::vector<Datum>& parts, int depth);
  size_t keep_setting(const std::string& key, const Datum& value);
  bool shares_with_another(const Tensor& tensor) const;
  State& state(const std::string& key, const TensorType& type);
  State& buffer_for(const std::string& key, const OpenType& type);

  // A value, and all that lies within it.
  struct Loaded {
    std::vector<Datum> parts;
    std::vector<Value> contents;  // Of the tensors among those.
  };
  Loaded contents_of(const Place& place);

  Interpreter& interpreter_;
  KeptSettings& settings_;
  Heap& heap_;
  Graph& graph_;
  std::map<Place, Loaded> loaded_;
  std::vector<const Tensor*> tensors_;  // Of all the places, when storing.
};

}  // namespace sprat::torchscript
