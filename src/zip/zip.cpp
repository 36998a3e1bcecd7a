#include "zip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <cstring>

namespace sprat::zip {
namespace {

constexpr uint64_t best_deflate_ratio = 1032;
constexpr uint64_t in_zip64 = UINT32_MAX;  // Stands for a number that a zip64 record holds.
constexpr uint64_t encrypted_flag = 1;
constexpr uint64_t sizes_follow_flag = 8;

struct Damage {
  const char* cause;
};

void expect(bool holds, const char* cause) {
  if (!holds) throw Damage{cause};
}

std::string_view part(std::string_view bytes, uint64_t offset, uint64_t size) {
  expect(offset <= bytes.size() && size <= bytes.size() - offset, "a size or an offset points past its end");
  return bytes.substr(offset, size);
}

uint64_t number(std::string_view bytes, uint64_t offset, size_t size) {
  uint64_t value = 0;
  std::memcpy(&value, part(bytes, offset, size).data(), size);
  return value;
}

struct Directory {
  uint64_t count = 0;
  uint64_t offset = 0;
};

Directory find_directory(std::string_view archive) {
  const size_t end = archive.rfind("PK\5\6");
  expect(end != std::string_view::npos, "it has no directory");
  constexpr size_t locator_size = 20;
  if (end < locator_size || !archive.substr(end - locator_size).starts_with("PK\6\7"))
    return {number(archive, end + 10, 2), number(archive, end + 16, 4)};
  const std::string_view record = part(archive, number(archive, end - locator_size + 8, 8), 56);
  expect(record.starts_with("PK\6\6"), "its zip64 directory is missing");
  return {number(record, 32, 8), number(record, 48, 8)};
}

// The zip64 field holds those of `numbers` that did not fit, in their order.
void widen(std::string_view fields, std::initializer_list<uint64_t*> numbers) {
  constexpr uint64_t zip64_field = 1;
  if (std::ranges::none_of(numbers, [](const uint64_t* each) { return *each == in_zip64; })) return;
  while (number(fields, 0, 2) != zip64_field)
    fields.remove_prefix(part(fields, 0, 4 + number(fields, 2, 2)).size());
  uint64_t next = 4;
  for (uint64_t* each : numbers) {
    if (*each != in_zip64) continue;
    *each = number(fields, next, 8);
    next += 8;
  }
}

// Whether the record after an entry's data has its sizes, in 32 or 64 bits.
bool descriptor_agrees(std::string_view after, const Entry& entry) {
  const size_t first = after.starts_with("PK\7\x08") ? 8 : 4;
  const auto agrees = [&](size_t width) {
    return number(after, first, width) == entry.stored.size() &&
           number(after, first + width, width) == entry.size;
  };
  return agrees(4) || agrees(8);
}

// Finds the data behind the header at `offset`, which repeats what the directory says.
void attach_data(std::string_view archive, uint64_t offset, uint64_t stored_size, Entry& entry) {
  constexpr uint64_t header_size = 30;
  const std::string_view header = part(archive, offset, header_size);
  const std::string_view name = part(archive, offset + header_size, number(header, 26, 2));
  const std::string_view fields = part(archive, offset + header_size + name.size(), number(header, 28, 2));
  expect(header.starts_with("PK\3\4") && name == entry.name, "an entry is not where the directory says");
  const uint64_t start = offset + header_size + name.size() + fields.size();
  entry.stored = part(archive, start, stored_size);

  constexpr const char* lie = "its directory gives an entry another size than the entry has";
  expect(entry.deflated ? entry.size / best_deflate_ratio <= stored_size : entry.size == stored_size, lie);
  if ((number(header, 6, 2) & sizes_follow_flag) != 0)
    return expect(entry.size == 0 || descriptor_agrees(archive.substr(start + stored_size), entry), lie);
  uint64_t own_stored_size = number(header, 18, 4);
  uint64_t own_size = number(header, 22, 4);
  widen(fields, {&own_size, &own_stored_size});
  expect(own_stored_size == stored_size && own_size == entry.size, lie);
}

std::vector<Entry> read_entries(std::string_view archive) {
  constexpr uint64_t record_size = 46;
  std::vector<Entry> entries;
  std::vector<std::pair<const char*, const char*>> extents;
  for (auto [left, at] = find_directory(archive); left > 0; --left) {
    const std::string_view record = part(archive, at, record_size);
    expect(record.starts_with("PK\1\2"), "its directory is broken");
    const uint64_t method = number(record, 10, 2);
    expect((number(record, 8, 2) & encrypted_flag) == 0 && (method == 0 || method == Z_DEFLATED),
           "an entry is encrypted, or packed otherwise than by deflate");
    Entry entry = {.name = part(archive, at + record_size, number(record, 28, 2)),
                   .size = number(record, 24, 4),
                   .checksum = static_cast<uint32_t>(number(record, 16, 4)),
                   .deflated = method == Z_DEFLATED};
    const std::string_view fields =
        part(archive, at + record_size + entry.name.size(), number(record, 30, 2));
    uint64_t stored_size = number(record, 20, 4);
    uint64_t offset = number(record, 42, 4);
    widen(fields, {&entry.size, &stored_size, &offset});
    attach_data(archive, offset, stored_size, entry);
    extents.emplace_back(archive.data() + offset, entry.stored.data() + entry.stored.size());
    entries.push_back(entry);
    at += record_size + entry.name.size() + fields.size() + number(record, 32, 2);
  }
  std::ranges::sort(extents);
  for (size_t i = 1; i < extents.size(); ++i)
    expect(extents[i - 1].second <= extents[i].first, "its entries overlap");
  return entries;
}

bool inflate_exactly(std::string_view packed, char* contents, uint64_t size) {
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) return false;
  char spare = 0;
  stream.next_in = reinterpret_cast<const Bytef*>(packed.data());
  stream.next_out = reinterpret_cast<Bytef*>(size == 0 ? &spare : contents);
  // zlib counts in 32 bits.
  const auto top_up = [](uInt& available, uint64_t& left) {
    const auto more = static_cast<uInt>(std::min<uint64_t>(left, UINT32_MAX - available));
    available += more;
    left -= more;
  };
  uint64_t unread = packed.size();
  int status = Z_OK;
  while (status == Z_OK) {
    top_up(stream.avail_in, unread);
    top_up(stream.avail_out, size);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  inflateEnd(&stream);
  return status == Z_STREAM_END && size == 0 && stream.avail_out == 0;
}

}  // namespace

Result<std::vector<Entry>> list_entries(std::string_view archive) {
  try {
    return read_entries(archive);
  } catch (const Damage& damage) {
    return Error{Code::invalid_model, std::string("the zip archive is cut off or damaged: ") + damage.cause};
  }
}

bool is_intact(const Entry& entry, std::string_view contents) {
  return entry.checksum == 0 ||
         crc32_z(0, reinterpret_cast<const Bytef*>(contents.data()), contents.size()) == entry.checksum;
}

bool unpack(const Entry& entry, char* contents) {
  if (!entry.deflated) std::ranges::copy(entry.stored, contents);
  return (!entry.deflated || inflate_exactly(entry.stored, contents, entry.size)) &&
         is_intact(entry, {contents, static_cast<size_t>(entry.size)});
}

}  // namespace sprat::zip
