// Changes that keep a file's framing whole. Blind ones rarely get past a length prefix or a checksum.
#pragma once

#include <random>
#include <string>
#include <string_view>

namespace sprat::fuzz {

using Random = std::minstd_rand;

// libFuzzer's own mutations.
std::string mutate_bytes(std::string bytes);
// Changes a number in place, as suits FlatBuffers and zip headers.
std::string mutate_words(std::string bytes, Random& random);
std::string mutate_protobuf(std::string_view message, Random& random);
// For source code and JSON.
std::string mutate_text(std::string text, Random& random);
std::string mutate_pickle(std::string bytes, Random& random);

// The archive again, with one of the entries whose name has this ending changed.
std::string mutate_entry(std::string_view archive, std::string_view ending,
                         std::string (*mutate)(std::string, Random&), Random& random);

}  // namespace sprat::fuzz
