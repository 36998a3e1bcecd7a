#include "base/system.h"

#include <gtest/gtest.h>

#include <random>

#include "base/bytes.h"
#include "plan/arena.h"
#include "runtime/thread_pool.h"
#include "sprat/model_info.h"

namespace sprat {
namespace {

namespace fs = std::filesystem;

// Gives each test an empty folder, whose name no code page could spell.
class Folder : public testing::Test {
 protected:
  Folder() { fs::create_directories(folder); }
  ~Folder() override { fs::remove_all(folder); }

  ptrdiff_t file_count() const { return std::distance(fs::directory_iterator(folder), {}); }

  const fs::path folder =
      fs::path(testing::TempDir()) /
      utf8_path("mod\xc3\xa8le \xe6\xa8\xa1 \xf0\x9f\x90\x9f " + std::to_string(std::random_device()()));
};

TEST_F(Folder, NamesAreUtf8) {
  EXPECT_TRUE(folder.filename().u16string().starts_with(u"mod\u00e8le \u6a21 \U0001f41f"));
  EXPECT_EQ(utf8_path(utf8_text(folder)), folder);
}

TEST_F(Folder, AFileIsReplacedAndMappedFromAnyOffset) {
  const std::string contents = std::string(70'001, '\n') + "the end";
  for (const std::string_view text : {std::string_view("old"), std::string_view(contents)}) {
    const OutputFile file = {folder / "a", text};
    ASSERT_FALSE(replace_files({&file, 1}));
    EXPECT_EQ(Bytes::from_file(file.path).text(), text);
  }
  EXPECT_EQ(file_count(), 1);
  const int descriptor = open_descriptor(folder / "a");
  const Bytes part = Bytes::from_descriptor(descriptor, 70'000, 8);
  close_descriptor(descriptor);
  part.release_pages();
  EXPECT_EQ(part.text(), "\nthe end");
}

TEST_F(Folder, NoFileIsReplacedUnlessAllAre) {
  const OutputFile old = {folder / "a", "old"};
  ASSERT_FALSE(replace_files({&old, 1}));
  const OutputFile files[] = {{old.path, "new"}, {folder / "absent" / "b", "new"}};
  const std::optional<WriteError> error = replace_files(files);
  ASSERT_TRUE(error);
  EXPECT_EQ(error->path, files[1].path);
  EXPECT_EQ(error->cause, std::errc::no_such_file_or_directory);
  EXPECT_EQ(Bytes::from_file(old.path).text(), "old");
  EXPECT_EQ(file_count(), 1);
}

TEST(ByteCounts, DoNotWrapRound) {
  EXPECT_EQ(byte_size(DType::float32, 1 << 28), size_t{1} << 30);
  EXPECT_GE(byte_size(DType::float64, 1 << 30), size_t{INT32_MAX});
  EXPECT_GE(Limits().max_bytes, size_t{1} << 30);
  ArenaLayout arena;
  for (int block = 0; block < 4; ++block) arena.take(size_t{1} << 30);
  EXPECT_GE(arena.bytes(), size_t{INT32_MAX});
}

TEST(ThreadPool, NoWorkerIsInAJobAfterItReturns) {
  ThreadPool pool(4);
  for (int round = 0; round < 300; ++round) {
    struct Counts {
      int threads;
      std::atomic<int> entered[4] = {};
      std::atomic<int> inside = 0;
    } counts = {pool.threads_to_use()};
    pool.run(
        [](void* context, int thread) {
          auto& shared = *static_cast<Counts*>(context);
          ++shared.inside;
          ++shared.entered[thread];
          std::this_thread::yield();
          --shared.inside;
        },
        &counts);
    ASSERT_EQ(counts.inside, 0);
    ASSERT_EQ(counts.entered[0], 1);
    for (int thread = 1; thread < 4; ++thread)
      ASSERT_LE(counts.entered[thread], thread < counts.threads ? 1 : 0);
  }
}

TEST(ThreadPool, SleepingWorkersWake) {
  ThreadPool pool(2);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  ASSERT_EQ(pool.threads_to_use(), 2);
  std::atomic<int> arrived = 0;
  pool.run(
      [](void* context, int /*thread*/) {
        auto& count = *static_cast<std::atomic<int>*>(context);
        ++count;
        for (int tries = 0; count != 2 && tries < 30'000; ++tries)
          std::this_thread::sleep_for(std::chrono::milliseconds(1));
      },
      &arrived);
  EXPECT_EQ(arrived, 2);
}

TEST(Arena, LiveBlocksNeverOverlapAndFreedOnesAreReused) {
  std::mt19937 random(1);
  ArenaLayout arena;
  std::vector<std::pair<size_t, size_t>> live;
  for (int round = 0; round < 2000; ++round) {
    const size_t bytes = 1 + random() % 5000;
    const size_t offset = arena.take(bytes);
    ASSERT_EQ(offset % 64, 0);
    ASSERT_LE(offset + bytes, arena.bytes());
    for (const auto& [start, size] : live) ASSERT_TRUE(offset + bytes <= start || start + size <= offset);
    live.emplace_back(offset, bytes);
    while (live.size() > random() % 8) {
      std::swap(live[random() % live.size()], live.back());
      arena.give_back(live.back().first, live.back().second);
      live.pop_back();
    }
  }
  EXPECT_LT(arena.bytes(), 16 * 5000);
}

}  // namespace
}  // namespace sprat
