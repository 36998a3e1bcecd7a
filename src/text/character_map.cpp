// The bytes are the size of a trie, the trie, and replacements that each end with a zero byte. The trie is a
// double array as darts-clone writes it: a node's children lie at its position XOR its offset XOR their byte,
// and hold that byte as a check. The child for byte 0 holds the place of a replacement.
#include "text/character_map.h"

#include <cstring>

#include "base/failure.h"
#include "text/unicode.h"

namespace sprat::text {
namespace {

// Unicode's longest decomposition has 33 bytes. These limits keep a damaged map's time and output linear.
constexpr size_t longest_rule = 256;

constexpr uint32_t is_value_bit = 1U << 31;
constexpr uint32_t ends_rule_bit = 1U << 8;
constexpr uint32_t far_offset_bit = 1U << 9;

uint32_t offset_of(uint32_t unit) { return unit >> 10 << ((unit & far_offset_bit) != 0 ? 8 : 0); }

void require_sound_map(bool holds) { require(holds, "the rules of normalization are damaged"); }

}  // namespace

CharacterMap::CharacterMap(std::string_view compiled) {
  if (compiled.empty()) return;
  uint32_t bytes = 0;
  require_sound_map(compiled.size() > sizeof bytes);
  std::memcpy(&bytes, compiled.data(), sizeof bytes);
  compiled.remove_prefix(sizeof bytes);
  require_sound_map(bytes != 0 && bytes % sizeof(uint32_t) == 0 && bytes < compiled.size());
  units_.resize(bytes / sizeof(uint32_t));
  std::memcpy(units_.data(), compiled.data(), bytes);
  replacements_ = compiled.substr(bytes);
}

CharacterMap::Rule CharacterMap::rule_for(std::string_view text, Match match) const {
  if (units_.empty()) return {};
  const auto unit_at = [&](uint32_t position) {
    require_sound_map(position < units_.size());
    return units_[position];
  };
  size_t length = 0;
  uint32_t place = 0;
  uint32_t children = offset_of(units_[0]);
  for (size_t i = 0; i < text.size() && i < longest_rule; ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    const uint32_t unit = unit_at(children ^ byte);
    if ((unit & (is_value_bit | 0xff)) != byte) break;
    children ^= byte ^ offset_of(unit);
    if ((unit & ends_rule_bit) == 0) continue;
    length = i + 1;
    place = unit_at(children) & ~is_value_bit;
    if (match == Match::shortest) break;
  }
  if (length == 0) return {};
  require_sound_map(place < replacements_.size());
  const std::string_view replacement = replacements_.c_str() + place;
  require_sound_map(replacement.size() <= longest_rule &&
                    find_broken_utf8(replacement) == std::string_view::npos &&
                    find_broken_utf8(text.substr(0, length)) == std::string_view::npos);
  return {length, replacement};
}

}  // namespace sprat::text
