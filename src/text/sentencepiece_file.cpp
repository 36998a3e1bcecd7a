// The numbers are those of the fields in sentencepiece_model.proto.
#include "text/sentencepiece_file.h"

#include <cmath>
#include <protozero/pbf_reader.hpp>

#include "base/failure.h"
#include "text/unicode.h"

namespace sprat::text {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;

constexpr uint32_t number_field(uint32_t tag) { return protozero::tag_and_type(tag, pbf_wire_type::varint); }
constexpr uint32_t float_field(uint32_t tag) { return protozero::tag_and_type(tag, pbf_wire_type::fixed32); }
constexpr uint32_t bytes_field(uint32_t tag) {
  return protozero::tag_and_type(tag, pbf_wire_type::length_delimited);
}

std::string_view take_bytes(pbf_reader& message) {
  const protozero::data_view view = message.get_view();
  return {view.data(), view.size()};
}

bool take_flag(pbf_reader& message) { return message.get_uint64() != 0; }

SentencePieceFile::Piece read_piece(pbf_reader message) {
  using Kind = SentencePieceFile::Kind;
  SentencePieceFile::Piece piece;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes_field(1):
        piece.spelling = take_bytes(message);
        break;
      case float_field(2):
        piece.score = message.get_float();
        break;
      case number_field(3):
        piece.kind = static_cast<Kind>(message.get_uint32());
        break;
      default:
        message.skip();
    }
  }
  require(!piece.spelling.empty() && find_broken_utf8(piece.spelling) == std::string_view::npos &&
              std::isfinite(piece.score) && piece.kind >= Kind::normal && piece.kind <= Kind::byte,
          "the piece '{}' is damaged", printable(piece.spelling));
  return piece;
}

void read_trainer(pbf_reader message, SentencePieceFile& model) {
  while (message.next()) {
    switch (message.tag_and_type()) {
      case number_field(3):
        model.algorithm = static_cast<SentencePieceFile::Algorithm>(message.get_uint32());
        break;
      case number_field(24):
        model.spacing.adds_it_last = take_flag(message);
        break;
      case number_field(35):
        model.byte_fallback = take_flag(message);
        break;
      case bytes_field(46):
        model.begin = take_bytes(message);
        break;
      case bytes_field(47):
        model.end = take_bytes(message);
        break;
      default:
        message.skip();
    }
  }
}

void read_normalizer(pbf_reader message, SentencePieceFile& model) {
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes_field(2):
        model.character_map = take_bytes(message);
        break;
      case number_field(3):
        model.spacing.adds_space = take_flag(message);
        break;
      case number_field(4):
        model.spacing.squeezes = take_flag(message);
        break;
      case number_field(5):
        model.spacing.marks = take_flag(message);
        break;
      default:
        message.skip();
    }
  }
}

}  // namespace

SentencePieceFile SentencePieceFile::parse(std::string_view file) {
  SentencePieceFile model;
  SentencePieceFile for_decoding;
  bool complete = false;  // The normalizer comes after all that matters.
  try {
    for (pbf_reader message(file.data(), file.size()); message.next();) {
      switch (message.tag_and_type()) {
        case bytes_field(1):
          model.pieces.push_back(read_piece(message.get_message()));
          break;
        case bytes_field(2):
          read_trainer(message.get_message(), model);
          break;
        case bytes_field(3):
          read_normalizer(message.get_message(), model);
          complete = true;
          break;
        case bytes_field(5):
          read_normalizer(message.get_message(), for_decoding);
          break;
        default:
          message.skip();
      }
    }
  } catch (const protozero::exception&) {
    complete = false;
  }
  require(complete, "this SentencePiece model is cut off or damaged");
  if (model.algorithm != Algorithm::unigram && model.algorithm != Algorithm::bpe)
    fail(Code::unsupported,
         "SentencePiece's word and character models are not supported, only unigram and BPE");
  if (!for_decoding.character_map.empty())
    fail(Code::unsupported, "SentencePiece's denormalization rules are not supported");
  return model;
}

}  // namespace sprat::text
