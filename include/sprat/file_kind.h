// Names a file that sprat does not take where it was given, so that an error can say what it is.
#pragma once

#include <optional>
#include <string_view>

namespace sprat {

struct FileKind {
  enum class Family { image, sound, video, array, document, archive, weights, model };

  Family family = Family::document;
  const char* name = "";    // With its article: "a WebP image".
  const char* advice = "";  // For an archive, weights or a model: how to get a model that sprat reads.
};

// No signature lies further into a file.
inline constexpr size_t bytes_to_tell_kind = 512;

// Goes by the file's first bytes, never by its name.
std::optional<FileKind> kind_of_file(std::string_view start);

}  // namespace sprat
