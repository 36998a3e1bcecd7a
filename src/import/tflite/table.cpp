#include "import/tflite/table.h"

namespace sprat::tflite {

std::string_view bytes_at(std::string_view buffer, uint64_t offset, uint64_t size) {
  require(offset <= buffer.size() && size <= buffer.size() - offset,
          "the file is cut off or damaged: a part of it would lie past the end. Copy or download it again");
  return buffer.substr(offset, size);
}

Table::Table(std::string_view buffer, uint64_t pointer)
    : buffer_(buffer), start_(pointer + number_at<uint32_t>(buffer, pointer)) {
  constexpr uint16_t header = 4;
  const uint64_t layout = start_ - static_cast<uint64_t>(int64_t{number_at<int32_t>(buffer, start_)});
  const uint16_t size = std::max(number_at<uint16_t>(buffer, layout), header);
  places_ = bytes_at(buffer, layout, size).substr(header);
}

uint64_t Table::place_of(int field) const {
  const Numbers<uint16_t> places = {places_};
  const auto index = static_cast<size_t>(field);
  return index < places.size() && places[index] != 0 ? start_ + places[index] : 0;
}

std::string_view Table::vector(int field, size_t element_size) const {
  const uint64_t pointer = place_of(field);
  if (pointer == 0) return {};
  const uint64_t at = pointer + number_at<uint32_t>(buffer_, pointer);
  return bytes_at(buffer_, at + 4, uint64_t{number_at<uint32_t>(buffer_, at)} * element_size);
}

Table Table::table(int field) const {
  const uint64_t pointer = place_of(field);
  return pointer == 0 ? Table() : Table(buffer_, pointer);
}

Table Table::element(int field, size_t index) const {
  const Numbers<uint32_t> pointers = numbers<uint32_t>(field);
  require(index < pointers.size(), "the file is damaged: it refers to entry {} of a list of {}", index,
          pointers.size());
  return {buffer_, static_cast<uint64_t>(pointers.bytes.data() - buffer_.data()) + 4 * index};
}

// Offsets point backwards, and the last byte is the width of the root's. A map's values follow the offset and
// the width of its keys and their count, and are followed by a type for each.
int64_t integer_in_map(std::string_view map, std::string_view key) {
  constexpr unsigned signed_type = 1;
  constexpr unsigned unsigned_type = 2;
  constexpr unsigned map_type = 9;
  constexpr unsigned boolean_type = 26;
  const auto read = [&](uint64_t at, uint64_t width) {
    uint64_t number = 0;
    require(width >= 1 && width <= sizeof number, "its options are damaged");
    std::memcpy(&number, bytes_at(map, at, width).data(), width);
    return number;
  };
  require(map.size() > 2 && read(map.size() - 2, 1) >> 2 == map_type, "it has no options");
  const uint64_t width = 1 << (read(map.size() - 2, 1) & 3);
  const uint64_t root = map.size() - 2 - read(map.size() - 1, 1);
  const uint64_t values = root - read(root, read(map.size() - 1, 1));
  const uint64_t count = read(values - width, width);
  const uint64_t key_width = read(values - 2 * width, width);
  const uint64_t keys = values - 3 * width - read(values - 3 * width, width);
  constexpr uint64_t most_keys = 256;
  for (uint64_t i = 0; i < std::min(count, most_keys); ++i) {
    const uint64_t name = keys + i * key_width - read(keys + i * key_width, key_width);
    if (name >= map.size() || !map.substr(name).starts_with(key) || read(name + key.size(), 1) != 0) continue;
    const uint64_t type = read(values + count * width + i, 1) >> 2;
    require(type == signed_type || type == unsigned_type || type == boolean_type, "option '{}' is no integer",
            key);
    const auto number = static_cast<int64_t>(read(values + i * width, width));
    const uint64_t spare = type == signed_type ? 64 - 8 * width : 0;
    return number << spare >> spare;
  }
  fail(Code::invalid_model, "option '{}' is missing", key);
}

}  // namespace sprat::tflite
