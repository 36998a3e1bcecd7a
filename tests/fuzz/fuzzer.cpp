// libFuzzer's entry points. `--target=NAME` picks the parser; libFuzzer ignores flags with two dashes.
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "mutators.h"
#include "targets.h"

namespace sprat::fuzz {
namespace {

std::string target;

std::string mutate(std::string bytes, Random& random) {
  if (target == "script") return mutate_entry(bytes, ".py", mutate_text, random);
  if (target == "pickle") return mutate_entry(bytes, ".pkl", mutate_pickle, random);
  if (target == "npy" && bytes.starts_with("PK") && random() % 2 == 0)
    return mutate_entry(bytes, ".npy", mutate_text, random);
  if (random() % 8 == 0) return mutate_bytes(std::move(bytes));
  if (target == "onnx" || (target == "tokenizer" && bytes.starts_with('\n')))
    return mutate_protobuf(bytes, random);
  if (target == "npy" || target == "template" ||
      (target == "tokenizer" && bytes.find('\0') == std::string::npos))
    return mutate_text(std::move(bytes), random);
  // A zip's numbers are not aligned.
  const size_t skip = target == "zip" ? std::min<size_t>(random() % 4, bytes.size()) : 0;
  return bytes.substr(0, skip) + mutate_words(bytes.substr(skip), random);
}

}  // namespace
}  // namespace sprat::fuzz

extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  constexpr std::string_view flag = "--target=";
  for (int i = 1; i < *count; ++i) {
    const std::string_view argument = (*arguments)[i];
    if (argument.starts_with(flag)) sprat::fuzz::target = argument.substr(flag.size());
  }
  if (!sprat::fuzz::target.empty()) return 0;
  std::fputs("Give --target=NAME, or use tools/fuzz.\n", stderr);
  std::exit(2);
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  sprat::fuzz::Random random(seed);
  const std::string changed = sprat::fuzz::mutate({data, data + size}, random);
  if (changed.size() > capacity) return size;
  std::memcpy(data, changed.data(), changed.size());
  return changed.size();
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  sprat::fuzz::exercise(sprat::fuzz::target, {reinterpret_cast<const char*>(data), size});
  return 0;
}
