// Reads zip archives that are in memory: TorchScript files and a .tflite file's labels for the engine, and
// .npz for src/data/.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "sprat/result.h"

namespace sprat::zip {

// The views point into the archive.
struct Entry {
  std::string_view name;
  std::string_view stored;
  uint64_t size = 0;  // Once unpacked. No more than deflate can make of `stored`.
  uint32_t checksum = 0;
  bool deflated = false;
};

inline bool is_archive(std::string_view bytes) { return bytes.starts_with("PK\3\4"); }

// Fails with Code::invalid_model unless the entries lie apart inside the archive, and every record of an
// entry gives it the same sizes.
Result<std::vector<Entry>> list_entries(std::string_view archive);

// Whether an entry's contents have its checksum. Writers that were told to skip it leave 0.
bool is_intact(const Entry& entry, std::string_view contents);

// Writes `entry.size` bytes. False if the entry holds more or fewer, or is not intact.
bool unpack(const Entry& entry, char* contents);

}  // namespace sprat::zip
