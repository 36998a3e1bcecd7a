// SentencePiece's protobuf, through its own library.
#include <sentencepiece_processor.h>

#include "base/failure.h"
#include "text/formats.h"

namespace sprat::text {
namespace {

constexpr std::string_view space_mark = "\xe2\x96\x81";

class SentencePiece final : public Tokenizer::Impl {
 public:
  explicit SentencePiece(std::string_view file) : Impl("sentencepiece") {
    const auto status = processor_.LoadFromSerializedProto({file.data(), file.size()});
    require(status.ok(), "this SentencePiece model is cut off or damaged: {}", printable(status.ToString()));
    for (Token token = 0; token < processor_.GetPieceSize(); ++token) {
      const std::string& piece = processor_.IdToPiece(token);
      if (processor_.IsControl(token) || processor_.IsUnknown(token)) {
        set_piece(token, "");
        special_tokens[piece] = token;
      } else if (const std::optional<char> byte = byte_of_piece(piece); byte && processor_.IsByte(token)) {
        set_piece(token, std::string(1, *byte));
      } else {
        set_piece(token, replaced(piece, space_mark, " "));
      }
    }
    if (processor_.bos_id() >= 0) begin = processor_.bos_id();
    if (processor_.eos_id() >= 0) ends = {processor_.eos_id()};
    const std::vector<std::string> probe = processor_.EncodeAsPieces("a");
    drops_first_space = !probe.empty() && probe[0].starts_with(space_mark);
  }

  // Text never spells one of its control tokens.
  void encode(std::string_view text, Specials /*specials*/, std::vector<Token>& tokens) const override {
    std::vector<int> ids;
    const auto status = processor_.Encode({text.data(), text.size()}, &ids);
    if (!status.ok()) fail(Code::invalid_input, "SentencePiece failed: {}", printable(status.ToString()));
    tokens.insert(tokens.end(), ids.begin(), ids.end());
  }

 private:
  sentencepiece::SentencePieceProcessor processor_;
};

}  // namespace

// It starts with its first piece: field 1 and a short length, and inside that field 1 again.
std::unique_ptr<Tokenizer::Impl> load_sentencepiece(std::string_view file) {
  if (file.size() < 4 || file[0] != '\n' || file[2] != '\n' || file[3] + 2 > file[1]) return nullptr;
  return std::make_unique<SentencePiece>(file);
}

}  // namespace sprat::text
