// Replays every file that once made the fuzzer stop. Most of them failed only under the sanitizers.
#include <gtest/gtest.h>

#include <filesystem>

#include "base/bytes.h"
#include "targets.h"

namespace sprat::fuzz {
namespace {

TEST(Findings, GiveAResultOrAnErrorThatBlamesTheFile) {
  size_t count = 0;
  for (const auto& folder : std::filesystem::directory_iterator(SPRAT_SOURCE_DIR "/tests/fuzz/findings")) {
    for (const auto& file : std::filesystem::directory_iterator(folder)) {
      const Bytes mapped = Bytes::from_file(file);
      const Bytes guarded = Bytes::copy_of(mapped.data(), mapped.size());
      EXPECT_NO_THROW(exercise(folder.path().filename().string(), guarded.text())) << file;
      ++count;
    }
  }
  EXPECT_GT(count, 0U);
}

}  // namespace
}  // namespace sprat::fuzz
