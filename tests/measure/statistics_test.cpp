#include "measure/statistics.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace sprat::measure {
namespace {

// Ten trials on a bad machine: each pair of sessions has its own luck, every run scatters, and one run in ten
// is interrupted for up to three times its length.
Ratio simulate(double true_ratio, std::mt19937& random) {
  std::normal_distribution<double> normal;
  std::uniform_real_distribution<double> uniform;
  const auto run = [&] {
    return std::exp(0.08 * normal(random)) * (uniform(random) < 0.1 ? 1 + 3 * uniform(random) : 1);
  };
  std::vector<std::vector<double>> trials(10);
  for (std::vector<double>& ratios : trials) {
    const double luck = std::exp(0.03 * normal(random));
    for (int turn = 0; turn < 20; ++turn) ratios.push_back(true_ratio * luck * run() / run());
  }
  return combine_trials(trials);
}

TEST(CombineTrials, IntervalHoldsTheTruthAndFindsTenPercent) {
  std::mt19937 random(1);
  int honest = 0, found = 0;
  for (int i = 0; i < 400; ++i) {
    const Ratio same = simulate(1, random);
    honest += same.low < 1 && same.high > 1;
    found += simulate(1.1, random).low > 1;
  }
  EXPECT_GE(honest, 380);
  EXPECT_GE(found, 380);
}

TEST(CombineTrials, OneTrialProvesNothing) {
  const Ratio ratio = combine_trials({{2, 2, 2}});
  EXPECT_DOUBLE_EQ(ratio.estimate, 2);
  EXPECT_LT(ratio.low, 1);
}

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
  // B is 1.1x as fast, and the machine's speed halves one turn before the middle for B alone.
  std::vector<double> a;
  std::vector<double> b;
  std::vector<std::vector<double>> trials(10);
  for (int turn = 0; turn < 101; ++turn) {
    a.push_back(turn <= 50 ? 1.1 : 2.2);
    b.push_back(turn < 50 ? 1 : 2);
    trials[turn % 10].push_back(a.back() / b.back());
  }
  const Ratio ratio = combine_trials(trials);
  EXPECT_NEAR(ratio.estimate, 1.1, 1e-9);
  EXPECT_TRUE(medians_mislead(median(a), median(b), ratio));
  EXPECT_TRUE(medians_mislead(2.2, 1, ratio));
  EXPECT_FALSE(medians_mislead(2.2, 2, ratio));
}

}  // namespace
}  // namespace sprat::measure
