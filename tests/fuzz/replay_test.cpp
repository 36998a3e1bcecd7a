// The fuzzer's targets without the fuzzer. Most faults show only under the sanitizers.
#include <gtest/gtest.h>

#include <filesystem>
#include <random>

#include "base/bytes.h"
#include "targets.h"

namespace sprat::fuzz {
namespace {

std::filesystem::path in_tests(const char* path) {
  return std::filesystem::path(SPRAT_SOURCE_DIR) / "tests" / path;
}

// A copy, since the sanitizers do not see a read past the end of a mapped file.
void exercise_copy(std::string_view target, std::string_view bytes) {
  exercise(target, Bytes::copy_of(bytes.data(), bytes.size()).text());
}

TEST(Replay, WholeCutAndDamagedFilesGiveAResultOrAnErrorThatBlamesThem) {
  constexpr std::pair<const char*, const char*> samples[] = {
      {"pte", "import/data/channels_last.bpte"},
      {"ptd", "import/data/external.ptd"},
      {"onnx", "onnx/data/control.onnx"},
      {"zip", "torchscript/data/dynamic.traced.pt"},
      {"tokenizer", "text/data/smol.json"},
      {"tokenizer", "text/data/unigram.model"},
      {"tokenizer", "text/data/word_piece.json"},
      {"tokenizer", "text/data/fallback.json"},
      {"template", "text/data/templates/expressions.jinja"},
      {"template", "text/data/templates/thinking.jinja"},
      {"npy", "measure/data/photo.npy"}};
  std::mt19937 random(1);
  for (const auto& [target, path] : samples) {
    const std::string whole(Bytes::from_file(in_tests(path)).text());
    EXPECT_NO_THROW(exercise_copy(target, whole)) << path;
    for (int round = 0; round < 30; ++round) {
      const size_t at = random() % whole.size();
      EXPECT_NO_THROW(exercise_copy(target, whole.substr(0, at))) << path << " cut at " << at;
      std::string damaged = whole;
      damaged[at] = static_cast<char>(random());
      EXPECT_NO_THROW(exercise_copy(target, damaged)) << path << " damaged at " << at;
    }
  }
}

TEST(Replay, SoDoTheFuzzersFindings) {
  for (const auto& folder : std::filesystem::directory_iterator(in_tests("fuzz/findings"))) {
    for (const auto& file : std::filesystem::directory_iterator(folder)) {
      EXPECT_NO_THROW(exercise_copy(folder.path().filename().string(), Bytes::from_file(file).text()))
          << file;
    }
  }
}

}  // namespace
}  // namespace sprat::fuzz
