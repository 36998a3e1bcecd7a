// How texts become an encoder's inputs: the tokens around them, and how they are cut and padded.
#pragma once

#include "sprat/text/tokenizer.h"

namespace sprat::text {

struct Framing {
  struct Part {
    enum class Kind { token, first, second };

    Kind kind = Kind::token;
    int64_t type_id = 0;
    Token token = 0;
  };
  enum class Cuts { longest_first, only_first, only_second };

  std::vector<Part> single = {{Part::Kind::first}};
  std::vector<Part> pair = {{Part::Kind::first}, {Part::Kind::second, 1}};
  size_t max_length = 0;  // 0 is none.
  Cuts cuts = Cuts::longest_first;
  bool cuts_left = false;
  std::optional<size_t> padded_length;  // The default is the longest row's.
  size_t padded_multiple = 1;
  bool pads_left = false;
  std::optional<Token> pad;
  int64_t pad_type_id = 0;
};

struct TokenPair {
  std::vector<Token> first;
  std::optional<std::vector<Token>> second;
};

// Throws Failure.
Batch framed(std::vector<TokenPair> rows, Framing framing, const BatchOptions& options);

}  // namespace sprat::text
