#include "text/conversation.h"

#include <algorithm>

#include "base/failure.h"

namespace sprat::text {
namespace {

// The messages that a shortened conversation may go on from: each starts a turn, about `stride` tokens after
// the one before. The last turn is always among them.
std::vector<size_t> places_to_cut(const Tokenizer& tokenizer, std::span<const Message> messages, size_t first,
                                  size_t stride) {
  constexpr size_t tokens_around_a_message = 4;
  std::vector<size_t> places;
  size_t last_turn = first;
  size_t passed = 0;
  for (size_t i = first; i < messages.size(); ++i) {
    if (i > first && messages[i].role == "user") last_turn = i;
    if (i > first && last_turn == i && passed >= stride) {
      places.push_back(i);
      passed = 0;
    }
    passed += tokens_around_a_message +
              unwrap(tokenizer.encode(messages[i].content + messages[i].fields, Specials::as_text)).size();
  }
  if (places.empty() || places.back() != last_turn) places.push_back(last_turn);
  return places;
}

}  // namespace

FittedChat fit_chat(const Tokenizer& tokenizer, std::span<const Message> messages,
                    const GenerateOptions& options, int64_t context_length) {
  FittedChat chat = {unwrap(tokenizer.encode_chat(messages, options.chat))};
  const int64_t answer =
      std::clamp<int64_t>(options.max_tokens.value_or(context_length / 4), 0, context_length / 2);
  const auto is_crowded = [&](const FittedChat& each) {
    return std::ssize(each.tokens) + answer > context_length;
  };
  if (options.drop_oldest && is_crowded(chat)) {
    size_t kept = 0;
    while (kept < messages.size() && (messages[kept].role == "system" || messages[kept].role == "developer"))
      ++kept;
    const auto from = [&](size_t place) {
      std::vector<Message> rest(messages.begin(), messages.begin() + static_cast<ptrdiff_t>(kept));
      std::ranges::copy(messages.subspan(place), std::back_inserter(rest));
      return FittedChat{unwrap(tokenizer.encode_chat(rest, options.chat)), place - kept};
    };
    const std::vector<size_t> places =
        places_to_cut(tokenizer, messages, kept, static_cast<size_t>(context_length / 4));
    chat = from(*std::partition_point(places.begin(), places.end() - 1,
                                      [&](size_t place) { return is_crowded(from(place)); }));
  }
  if (std::ssize(chat.tokens) <= context_length) return chat;
  if (options.drop_oldest) {
    fail(Code::invalid_input,
         "the last turn alone has {} tokens, and the model's context holds {}. Shorten it",
         chat.tokens.size(), context_length);
  }
  fail(
      Code::invalid_input,
      "the context is full: the conversation has {} tokens, and the model holds {}. Start a new one, or have "
      "its oldest turns dropped with --drop-oldest (drop_oldest in a program)",
      chat.tokens.size(), context_length);
}

}  // namespace sprat::text
