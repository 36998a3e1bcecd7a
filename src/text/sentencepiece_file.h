// What encoding needs of SentencePiece's protobuf. The views point into the file.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace sprat::text {

struct SentencePieceFile {
  enum class Algorithm : uint32_t { unigram = 1, bpe = 2 };
  enum class Kind : uint32_t { normal = 1, unknown = 2, control = 3, user_defined = 4, unused = 5, byte = 6 };
  struct Piece {
    std::string_view spelling;
    float score = 0;
    Kind kind = Kind::normal;
  };
  struct Spacing {
    bool adds_space = true;
    bool adds_it_last = false;
    bool squeezes = true;  // Runs of spaces become one, and none stays at either end.
    bool marks = true;     // A space is spelled U+2581.
  };

  // Throws Failure.
  static SentencePieceFile parse(std::string_view file);

  std::vector<Piece> pieces;
  Algorithm algorithm = Algorithm::unigram;
  bool byte_fallback = false;
  std::string_view begin = "<s>";
  std::string_view end = "</s>";
  std::string_view character_map;
  Spacing spacing;
};

}  // namespace sprat::text
