#include "sprat/data.h"

namespace sprat::data {

Log Log::with_notes_once() const {
  Log filtered = *this;
  filtered.listener_ = [*this](Level level, std::string_view text) {
    if (level != Level::note || topics_->emplace(text).second) say(level, text);
  };
  return filtered;
}

Log Log::without_notes() const {
  Log filtered = *this;
  filtered.listener_ = [*this](Level level, std::string_view text) {
    if (level != Level::note) say(level, text);
  };
  return filtered;
}

}  // namespace sprat::data
