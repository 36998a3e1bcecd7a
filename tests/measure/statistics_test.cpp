#include "measure/statistics.h"

#include <gtest/gtest.h>

namespace sprat::measure {
namespace {

// The percentiles are NumPy's; the trimmed mean is Minibench's, of sorted samples 1 to 8.
TEST(Summarize, MatchesTheDefinitions) {
  const std::vector<double> samples = {9, 1, 100, 3, 7, 2, 8, 4, 6, 5};
  const Latency latency = summarize(samples);
  EXPECT_DOUBLE_EQ(latency.min, 1);
  EXPECT_DOUBLE_EQ(latency.median, 5.5);
  EXPECT_DOUBLE_EQ(latency.mean, 14.5);
  EXPECT_DOUBLE_EQ(latency.trimmed_mean, 5.5);
  EXPECT_NEAR(latency.p90, 18.1, 1e-9);
  EXPECT_NEAR(latency.p99, 91.81, 1e-9);
}

TEST(StabilityWarnings, NameDriftAndNoise) {
  std::vector<double> steady, slowing, noisy;
  for (int i = 0; i < 60; ++i) {
    steady.push_back(i == 30 ? 50 : 10 + 0.1 * (i % 3));
    slowing.push_back(10 + 0.05 * i);
    noisy.push_back(10 + 2 * (i % 5));
  }
  EXPECT_TRUE(stability_warnings(steady).empty());
  EXPECT_NE(stability_warnings(slowing).at(0).find("throttling"), std::string::npos);
  EXPECT_NE(stability_warnings(noisy).at(0).find("noisy"), std::string::npos);
}

TEST(Medians, MisleadWhenTheyFallIntoDifferentHeaps) {
  const timing::Ratio ratio = {1.1, 1.09, 1.11};
  EXPECT_TRUE(medians_mislead(1.1, 2, ratio));
  EXPECT_TRUE(medians_mislead(2.2, 1, ratio));
  EXPECT_FALSE(medians_mislead(2.2, 2, ratio));
}

}  // namespace
}  // namespace sprat::measure
