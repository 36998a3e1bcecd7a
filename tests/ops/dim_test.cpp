// Open dimensions, against plain integers.
#include <gtest/gtest.h>

#include "graph/symbols.h"
#include "ops/graph_tools.h"

namespace sprat::testing {
namespace {

TEST(Dim, SumsAndProductsHaveOneForm) {
  Symbols symbols;
  const Dim n = symbols.add(7, true);
  const Dim m = symbols.add(5, true);
  EXPECT_EQ((n * 12 * 32 / 384).identity(), n.identity());
  EXPECT_EQ(((n + 1) * (m + 2) * 3 / (m + 2) - 3 * n).identity(), Dim(3).identity());
  EXPECT_EQ(((6 * n + 7) / 3).identity(), (2 * n + 2).identity());
  EXPECT_TRUE(symbols.bind(0, 1000) && symbols.bind(1, 2));
}

TEST(Dim, AComparisonGuardsAndAPlainIntegerPins) {
  Symbols symbols;
  const Dim n = symbols.add(7, true);
  EXPECT_TRUE(n < 10 && n != 4);
  for (const int64_t size : {1, 2, 4, 9, 10})
    EXPECT_EQ(symbols.bind(0, size), size == 2 || size == 9) << size;
  ASSERT_TRUE(symbols.bind(0, 7));
  EXPECT_EQ((n * 384).pinned(), 7 * 384);
  EXPECT_TRUE(symbols.is_pinned(0));
}

// A seeded program whose course depends on its numbers.
template <class Number>
std::vector<Number> compute(uint32_t seed, std::vector<Number> numbers) {
  Random random(seed);
  numbers.insert(numbers.end(), {random.integer(-3, 9), random.integer(1, 4)});
  for (int step = 0; step < 8; ++step) {
    const Number a = random.pick(numbers);
    const Number b = random.pick(numbers);
    const int64_t kind = random.integer(0, 7);
    if (kind == 0) numbers.push_back(a + b);
    if (kind == 1) numbers.push_back(a - b);
    if (kind == 2) numbers.push_back(a < 1000 && a > -1000 ? a * b : a);
    if (kind == 3) numbers.push_back(b != 0 ? a / b : a);
    if (kind == 4) numbers.push_back(b != 0 ? a % b : a);
    if (kind == 5) numbers.push_back(std::min(a, b));
    if (kind == 6) numbers.push_back(a == b ? a + 1 : b);
    if (kind == 7) numbers.push_back(a <= INT64_MIN || a >= INT64_MAX ? a : b);
  }
  return numbers;
}

TEST(Dim, WhereverTheGuardsHoldItIsThePlainResult) {
  int admitted = 0;
  for (uint32_t seed = 0; seed < 400; ++seed) {
    Random random(seed);
    Symbols symbols;
    const std::vector<Dim> open = compute<Dim>(
        seed, {symbols.add(random.integer(0, 12), true), symbols.add(random.integer(0, 12), true)});
    for (int64_t n = 0; n < 14; ++n) {
      for (int64_t m = 0; m < 14 && symbols.bind(0, n); ++m) {
        if (!symbols.bind(1, m)) continue;
        ++admitted;
        ASSERT_TRUE(std::ranges::equal(open, compute<int64_t>(seed, {n, m}), {}, &Dim::hint))
            << "seed " << seed;
      }
    }
  }
  EXPECT_GT(admitted, 400 * 30);
}

}  // namespace
}  // namespace sprat::testing
