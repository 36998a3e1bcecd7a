#include "text/framing.h"

#include <algorithm>

#include "base/failure.h"

namespace sprat::text {
namespace {

using PartKind = Framing::Part::Kind;

// The lengths that leave `room` tokens in all.
std::pair<size_t, size_t> cut_lengths(size_t first, size_t second, size_t room, Framing::Cuts cuts) {
  if (first + second <= room) return {first, second};
  if (cuts == Framing::Cuts::longest_first) {
    const size_t shorter = std::min({first, second, room / 2});
    return first > second ? std::pair(room - shorter, shorter) : std::pair(shorter, room - shorter);
  }
  const bool cuts_first = cuts == Framing::Cuts::only_first;
  if ((cuts_first ? second : first) >= room) {
    fail(Code::invalid_input, "the tokenizer cuts only the {} text of a pair, and the other has {} tokens",
         cuts_first ? "first" : "second", cuts_first ? second : first);
  }
  return cuts_first ? std::pair(room - second, second) : std::pair(first, room - first);
}

void cut(TokenPair& row, size_t added, const Framing& framing) {
  if (framing.max_length == 0) return;
  if (framing.max_length < added) {
    fail(Code::invalid_option, "a length of {} cannot hold the {} tokens that the tokenizer adds",
         framing.max_length, added);
  }
  const auto keep = [&](std::vector<Token>& tokens, size_t count) {
    if (framing.cuts_left) tokens.erase(tokens.begin(), tokens.end() - static_cast<ptrdiff_t>(count));
    tokens.resize(count);
  };
  const auto [first, second] = cut_lengths(row.first.size(), row.second ? row.second->size() : 0,
                                           framing.max_length - added, framing.cuts);
  keep(row.first, first);
  if (row.second) keep(*row.second, second);
}

// Each token with its type.
std::vector<Framing::Part> framed_row(TokenPair& row, const Framing& framing) {
  const std::vector<Framing::Part>& parts = row.second ? framing.pair : framing.single;
  if (row.second && std::ranges::count(parts, PartKind::second, &Framing::Part::kind) == 0)
    fail(Code::unsupported, "the tokenizer's post-processor has no form for a pair of texts");
  cut(row, static_cast<size_t>(std::ranges::count(parts, PartKind::token, &Framing::Part::kind)), framing);
  std::vector<Framing::Part> tokens;
  for (const Framing::Part& part : parts) {
    const auto add = [&](std::span<const Token> ids) {
      for (const Token id : ids) tokens.push_back({PartKind::token, part.type_id, id});
    };
    if (part.kind == PartKind::token) tokens.push_back(part);
    if (part.kind == PartKind::first) add(row.first);
    if (part.kind == PartKind::second && row.second) add(*row.second);
  }
  return tokens;
}

}  // namespace

Batch framed(std::vector<TokenPair> rows, Framing framing, const BatchOptions& options) {
  constexpr size_t most_elements = size_t{1} << 27;
  framing.max_length = options.max_length.value_or(framing.max_length);
  if (options.padding == Padding::max_length && framing.max_length == 0)
    fail(Code::invalid_option, "padding to the maximum length needs a maximum length");
  // The file's fixed length belongs to the file's maximum.
  if (options.padding || (options.max_length && framing.padded_length))
    framing.padded_length = options.padding == Padding::longest ? 0 : framing.max_length;

  Batch batch = {.rows = rows.size(), .length = framing.padded_length.value_or(0)};
  std::vector<std::vector<Framing::Part>> whole;
  whole.reserve(rows.size());
  for (TokenPair& row : rows)
    batch.length = std::max(batch.length, whole.emplace_back(framed_row(row, framing)).size());
  const size_t multiple = framing.padded_multiple;
  if (batch.length <= most_elements) batch.length += (multiple - batch.length % multiple) % multiple;
  if (batch.length > most_elements / std::max<size_t>(batch.rows, 1)) {
    fail(Code::limit_exceeded, "{} texts of {} tokens are too many for one batch. Encode fewer at a time",
         batch.rows, batch.length);
  }
  batch.input_ids.assign(batch.rows * batch.length, framing.pad.value_or(0));
  batch.token_type_ids.assign(batch.input_ids.size(), framing.pad_type_id);
  batch.attention_mask.assign(batch.input_ids.size(), 0);
  for (size_t row = 0; row < batch.rows; ++row) {
    size_t at = row * batch.length + (framing.pads_left ? batch.length - whole[row].size() : 0);
    for (const Framing::Part& token : whole[row]) {
      batch.input_ids[at] = token.token;
      batch.token_type_ids[at] = token.type_id;
      batch.attention_mask[at++] = 1;
    }
  }
  return batch;
}

}  // namespace sprat::text
