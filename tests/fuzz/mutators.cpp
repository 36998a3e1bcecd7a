#include "mutators.h"

#include <algorithm>
#include <cctype>
#include <cstring>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "archive.h"
#include "zip/zip.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

namespace sprat::fuzz {
namespace {

template <class Choices>
auto pick(const Choices& choices, Random& random) {
  return choices[random() % std::size(choices)];
}

int64_t odd_integer(int64_t old, Random& random) {
  constexpr int64_t edges[] = {16,        17,           127,        128,          255,       256,
                               1000,      32767,        65536,      1 << 30,      INT32_MAX, INT32_MIN,
                               1LL << 31, UINT32_MAX,   1LL << 32,  1LL << 62,    INT64_MAX, INT64_MIN,
                               -128,      -(1LL << 40), -INT64_MAX, INT64_MAX - 1};
  switch (random() % 4) {
    case 0:
      return static_cast<int64_t>(static_cast<uint64_t>(old) + random() % 2 * 2 - 1);
    case 1:
      return pick(edges, random);
    default:
      return static_cast<int64_t>(random() % 14) - 4;
  }
}

float odd_real(Random& random) {
  using Limits = std::numeric_limits<float>;
  constexpr float edges[] = {
      0, -1, 0.5F, 3, 1e-30F, 1e-44F, 1e10F, 3e38F, Limits::infinity(), Limits::quiet_NaN()};
  return pick(edges, random);
}

template <class T>
void overwrite(std::string& bytes, size_t at, T value) {
  std::memcpy(bytes.data() + at, &value, std::min(sizeof value, bytes.size() - at));
}

// Remembers pieces of every input, so that one file's operator or attribute can turn up in another.
class Pool {
 public:
  std::string swap(std::string_view piece, Random& random) {
    if (std::ranges::count(pieces_, piece) == 0)
      (pieces_.size() < capacity ? pieces_.emplace_back() : pieces_[random() % capacity]) = piece;
    return pick(pieces_, random);
  }

 private:
  static constexpr size_t capacity = 512;
  std::vector<std::string> pieces_;
};

struct Field {
  enum Wire : uint8_t { varint = 0, fixed64 = 1, delimited = 2, fixed32 = 5 };
  uint64_t key = 0;
  uint64_t number = 0;
  std::string bytes;

  uint64_t wire() const { return key & 7; }
};

std::optional<uint64_t> take_varint(std::string_view& rest) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !rest.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(rest[0]);
    rest.remove_prefix(1);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

void put_varint(std::string& out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

// Empty if it is no message.
std::vector<Field> fields_of(std::string_view rest) {
  std::vector<Field> fields;
  while (!rest.empty()) {
    Field field = {.key = take_varint(rest).value_or(0)};
    std::optional<uint64_t> size;
    if (field.wire() == Field::varint || field.wire() == Field::delimited) size = take_varint(rest);
    if (field.wire() == Field::fixed32 || field.wire() == Field::fixed64)
      size = field.wire() == Field::fixed32 ? 4 : 8;
    if (size && field.wire() == Field::varint) field.number = std::exchange(*size, 0);
    if (field.key < 8 || !size || *size > rest.size()) return {};
    field.bytes = rest.substr(0, *size);
    rest.remove_prefix(*size);
    fields.push_back(std::move(field));
  }
  return fields;
}

std::string message_of(const std::vector<Field>& fields) {
  std::string out;
  for (const Field& field : fields) {
    put_varint(out, field.key);
    if (field.wire() == Field::varint) put_varint(out, field.number);
    if (field.wire() == Field::delimited) put_varint(out, field.bytes.size());
    out += field.bytes;
  }
  return out;
}

bool is_word(char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_'; }

// `path` hashes the keys that lead here, so equal paths hold the same kind of thing.
std::string mutate_message(std::vector<Field> fields, uint64_t path, Random& random) {
  static std::map<uint64_t, Pool> pools;
  // The larger of two, since size goes with structure.
  const size_t a = random() % fields.size();
  const size_t b = random() % fields.size();
  const auto field =
      fields.begin() + static_cast<int64_t>(fields[a].bytes.size() >= fields[b].bytes.size() ? a : b);
  path = (path * 31 + field->key) % 4093;
  const bool is_name = std::ranges::all_of(field->bytes, is_word);
  const auto choice = random() % 32;
  if (choice == 0) {
    fields.erase(field);
  } else if (choice == 1) {
    fields.insert(field, Field(*field));
  } else if (choice == 2) {
    for (Field& other : fields_of(pools[path % 7].swap(message_of({*field}), random)))
      fields.push_back(std::move(other));
  } else if (field->wire() == Field::varint) {
    field->number = static_cast<uint64_t>(odd_integer(static_cast<int64_t>(field->number), random));
  } else if (field->wire() != Field::delimited) {
    overwrite(field->bytes, 0, odd_real(random));
  } else if (choice < (is_name ? 28 : 6)) {
    field->bytes = pools[path].swap(field->bytes, random);
  } else if (std::vector<Field> inner = fields_of(field->bytes); !inner.empty() && !is_name) {
    field->bytes = mutate_message(std::move(inner), path, random);
  } else {
    field->bytes = choice % 4 == 0 ? mutate_bytes(field->bytes) : mutate_words(field->bytes, random);
  }
  return message_of(fields);
}

// Words, numbers with their sign and point, and single characters.
std::vector<std::string> tokens_of(std::string_view text) {
  std::vector<std::string> tokens;
  for (const char letter : text) {
    const char lead = tokens.empty() ? ' ' : tokens.back()[0];
    const bool in_number = lead == '-' || std::isdigit(static_cast<unsigned char>(lead)) != 0;
    if (!(is_word(letter) && (is_word(lead) || in_number)) && !(letter == '.' && in_number))
      tokens.emplace_back();
    tokens.back() += letter;
  }
  return tokens;
}

// The end of the argument or list item that starts at `first`.
size_t end_of_item(const std::vector<std::string>& tokens, size_t first) {
  int depth = 0;
  for (size_t i = first; i < tokens.size(); ++i) {
    const char letter = tokens[i][0];
    depth += std::strchr("([{", letter) != nullptr ? 1 : std::strchr(")]}", letter) != nullptr ? -1 : 0;
    if (depth < 0 || (depth == 0 && (letter == ',' || letter == '\n'))) return i;
  }
  return tokens.size();
}

std::string joined(const std::vector<std::string>& tokens, size_t first, size_t last) {
  std::string text;
  for (size_t i = first; i < last; ++i) text += tokens[i];
  return text;
}

}  // namespace

std::string mutate_bytes(std::string bytes) {
  const size_t size = bytes.size();
  bytes.resize(size + 64);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
  return bytes;
}

std::string mutate_words(std::string bytes, Random& random) {
  if (bytes.size() < 4) return mutate_bytes(bytes);
  // Small numbers are mostly sizes, indices and kinds; the rest are weights.
  size_t at = 0;
  int32_t old = 0;
  for (int attempt = 0; attempt < 4 && (attempt == 0 || old < -8 || old > 64); ++attempt) {
    at = random() % (bytes.size() / 4) * 4;
    std::memcpy(&old, bytes.data() + at, 4);
  }
  const auto choice = random() % 8;
  if (choice == 0) overwrite(bytes, at, odd_real(random));
  if (choice == 1) overwrite(bytes, at / 8 * 8, odd_integer(old, random));
  if (choice == 2) overwrite(bytes, at + random() % 4, static_cast<int8_t>(odd_integer(old, random)));
  if (choice == 3) overwrite(bytes, at / 8 * 8, static_cast<double>(odd_real(random)));
  if (choice > 3) overwrite(bytes, at, static_cast<int32_t>(odd_integer(old, random)));
  return bytes;
}

std::string mutate_protobuf(std::string_view message, Random& random) {
  std::vector<Field> fields = fields_of(message);
  return fields.empty() ? mutate_bytes(std::string(message)) : mutate_message(std::move(fields), 0, random);
}

std::string mutate_text(std::string text, Random& random) {
  static Pool called;
  static Pool items;
  static Pool lines;
  constexpr const char* literals[] = {"None", "True", "False", "[]",    "()",   "{}",
                                      "null", "\"\"", "0.5",   "1e300", "-inf", "nan"};
  const std::vector<std::string> tokens = tokens_of(text);
  for (int attempt = 0; attempt < 200 && tokens.size() > 2; ++attempt) {
    // Later tokens are likelier, since code starts with declarations.
    const size_t at = 1 + std::max(random() % (tokens.size() - 2), random() % (tokens.size() - 2));
    const auto replaced = [&](size_t last, const std::string& with) {
      return joined(tokens, 0, at) + with + joined(tokens, last, tokens.size());
    };
    const std::string& token = tokens[at];
    if (std::isdigit(static_cast<unsigned char>(token.back())) != 0 && token[0] != '_' && token.size() < 10)
      return replaced(at + 1, std::to_string(odd_integer(std::atoi(token.c_str()), random)));
    if (is_word(token[0]) && tokens[at + 1] == "(" && random() % 2 == 0)
      return replaced(at + 1, called.swap(token, random));
    if (std::strchr("([,:", tokens[at - 1][0]) != nullptr && token != "\n") {
      const size_t last = end_of_item(tokens, at);
      const std::string item = joined(tokens, at, last);
      const std::string choices[] = {"",
                                     item + "," + item,
                                     "[" + item + "]",
                                     pick(literals, random),
                                     items.swap(item, random),
                                     items.swap(item, random),
                                     pick(tokens, random)};
      const std::string with = pick(choices, random);
      return replaced(with.empty() && last < tokens.size() && tokens[last] == "," ? last + 1 : last, with);
    }
    if (tokens[at - 1] == "\n" && random() % 4 == 0) {
      const auto last =
          static_cast<size_t>(std::find(tokens.begin() + static_cast<int64_t>(at), tokens.end() - 1, "\n") -
                              tokens.begin()) +
          1;
      const std::string line = joined(tokens, at, last);
      return replaced(last, random() % 4 == 0 ? "" : lines.swap(line, random) + line);
    }
    if (random() % 64 == 0) break;
  }
  return mutate_bytes(std::move(text));
}

std::string mutate_pickle(std::string bytes, Random& random) {
  // The opcodes of a one-byte integer, and of a reference to an earlier value.
  const size_t at = bytes.find_first_of("Kh", random() % (bytes.size() + 1));
  if (at == std::string::npos || at + 1 == bytes.size() || random() % 2 == 0)
    return mutate_bytes(std::move(bytes));
  std::string number = "\x8a\x08";
  put_little_endian(number, {{odd_integer(static_cast<uint8_t>(bytes[at + 1]), random), 8}});
  const std::string choices[] = {
      number, {bytes[at], number[2]}, {'h', static_cast<char>(random() % 64)}, "N", "]", ")"};
  return bytes.replace(at, 2, choices[random() % 2 == 0 ? random() % 2 : random() % std::size(choices)]);
}

std::string mutate_entry(std::string_view archive, std::string_view ending,
                         std::string (*mutate)(std::string, Random&), Random& random) {
  const auto listed = zip::list_entries(archive);
  std::vector<std::pair<std::string, std::string>> entries;
  std::vector<size_t> candidates;
  for (const zip::Entry& entry : listed ? *listed : std::vector<zip::Entry>()) {
    if (entry.size > 1 << 20) return std::string(archive);
    if (entry.name.ends_with(ending)) candidates.push_back(entries.size());
    zip::unpack(entry, entries.emplace_back(entry.name, std::string(entry.size, '\0')).second.data());
  }
  if (candidates.empty()) return std::string(archive);
  // The first is the model's own class, or its weights.
  std::string& contents = entries[random() % 2 == 0 ? candidates[0] : pick(candidates, random)].second;
  contents = mutate(contents, random);
  return archive_of(entries);
}

}  // namespace sprat::fuzz
