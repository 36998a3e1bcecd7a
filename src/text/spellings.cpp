#include "text/spellings.h"

#include <utility>

#include "base/failure.h"

namespace sprat::text {
namespace {

// Salted by where the program was loaded, so that a file cannot pick spellings that crowd into a few slots.
uint32_t hash_of(std::string_view spelling) {
  static const char anchor = 0;
  const uint64_t salted = std::hash<std::string_view>()(spelling) ^ reinterpret_cast<uintptr_t>(&anchor);
  return static_cast<uint32_t>(salted * 0x9e3779b97f4a7c15 >> 32);
}

}  // namespace

void Spellings::add(std::string_view spelling, Token token) {
  const uint32_t hash = hash_of(spelling);
  Slot& slot = slots_[place_of(spelling, hash)];
  if (slot.start != vacant) return;
  if (spelling.size() >= vacant - letters_.size())
    fail(Code::limit_exceeded, "the vocabulary's spellings take 4 GB or more");
  slot = {hash, static_cast<uint32_t>(letters_.size()), static_cast<uint32_t>(spelling.size()), token};
  letters_ += spelling;
  if (2 * ++count_ > slots_.size()) grow();
}

std::optional<Token> Spellings::find(std::string_view spelling) const {
  const Slot& slot = slots_[place_of(spelling, hash_of(spelling))];
  return slot.start == vacant ? std::nullopt : std::optional(slot.token);
}

size_t Spellings::place_of(std::string_view spelling, uint32_t hash) const {
  for (size_t place = hash;; ++place) {
    place &= slots_.size() - 1;
    const Slot& slot = slots_[place];
    if (slot.start == vacant) return place;
    if (slot.hash == hash && std::string_view(letters_).substr(slot.start, slot.size) == spelling)
      return place;
  }
}

void Spellings::grow() {
  const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(2 * slots_.size()));
  for (const Slot& slot : old) {
    if (slot.start != vacant)
      slots_[place_of(std::string_view(letters_).substr(slot.start, slot.size), slot.hash)] = slot;
  }
}

}  // namespace sprat::text
