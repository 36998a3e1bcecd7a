// Runs every .bpte fixture against the outputs that it carries. fixtures/ says where each comes from.
#include <algorithm>
#include <cstdlib>

#include "import/support.h"

namespace sprat::test {
namespace {

// A constant method `NAME tolerance` overrides the usual rule.
double tolerance_of(const Model& model, Session& session, const std::string& method) {
  const std::string name = method + " tolerance";
  return model.method(name) ? numbers_in(unwrap(session.run({}, name))[0])[0] : 0;
}

// Calls every case in order, in one session, since some keep state. Returns the outputs of 8-bit integers.
std::vector<Tensor> check_cases(const Model& model, const SessionOptions& options) {
  Session session = unwrap(Session::create(model, options));
  std::vector<Tensor> codes;
  for (const MethodInfo& method : model.info().methods) {
    const double tolerance = tolerance_of(model, session, method.name);
    for (size_t call = 0; call < method.test_cases.size(); ++call) {
      const auto& [inputs, expected] = method.test_cases[call];
      const auto outputs = session.run(inputs, method.name);
      if (!outputs || outputs->size() != expected.size()) {
        ADD_FAILURE() << method.name << ": "
                      << (outputs ? "the count of outputs differs" : outputs.error().message);
        continue;
      }
      for (size_t i = 0; i < expected.size(); ++i) {
        EXPECT_TRUE(matches((*outputs)[i], expected[i], tolerance))
            << method.name << ", call " << call << ", output " << i;
        if (expected[i].dtype() == DType::int8) codes.push_back(unwrap((*outputs)[i].clone()));
      }
    }
  }
  return codes;
}

class Bundle : public testing::TestWithParam<std::string> {};

TEST_P(Bundle, MatchesItsOracleWithEqualCodesOnEveryIsaAndThreadCount) {
  const Model model = load_bundle(GetParam());
  ASSERT_TRUE(
      std::ranges::any_of(model.info().methods, [](const MethodInfo& m) { return !m.test_cases.empty(); }));
  const std::vector<Tensor> defined = check_cases(model, {.threads = 1, .isa = Isa::reference});
  for (const Isa isa : this_cpu().isas) {
    for (int threads = 1; threads <= 3 && isa != Isa::reference && !HasFailure(); ++threads) {
      SCOPED_TRACE(fmt::format("{} on {} threads", name_of(isa), threads));
      const std::vector<Tensor> codes = check_cases(model, {.threads = threads, .isa = isa});
      ASSERT_EQ(codes.size(), defined.size());
      for (size_t i = 0; i < codes.size(); ++i) EXPECT_TRUE(matches(codes[i], defined[i]));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Fixtures, Bundle, testing::ValuesIn(bundle_names()),
                         [](const auto& test) { return test.param; });

TEST(DataFiles, OfExecuTorch06AreRead) {
  const LoadOptions options = {.data_files = {fixture("external_portable_0.6.ptd")}};
  check_cases(unwrap(Model::load(fixture("external_portable.bpte"), options)), {});
}

TEST(DataFiles, MayBeSeveral) {
  const LoadOptions options = {.data_files = {fixture("external_portable.ptd"), fixture("external.ptd")}};
  check_cases(unwrap(Model::load(fixture("external.bpte"), options)), {});
}

// Other people's files, which are not part of the repository.
class PublicFiles : public testing::Test {
 protected:
  void SetUp() override {
    if (!exists(folder_)) GTEST_SKIP() << folder_ << " is not there";
  }

  Model load(const char* name, const LoadOptions& options = {}) const {
    return unwrap(Model::load(folder_ / name, options));
  }

  static std::vector<double> run(const Model& model, const Tensor& input, std::optional<Isa> isa = {}) {
    Session session = unwrap(Session::create(model, {.isa = isa}));
    return numbers_in(unwrap(session.run(input))[0]);
  }

  const char* const chosen_ = std::getenv("SPRAT_MODELS");
  const std::filesystem::path folder_ =
      std::filesystem::path(chosen_ != nullptr ? chosen_ : SPRAT_SOURCE_DIR "/../shared/models") / "public";
};

TEST_F(PublicFiles, ABundleMatchesItself) {
  const Model model = load("bundled_int32.bpte");
  EXPECT_FALSE(model.info().methods[0].test_cases.empty());
  check_cases(model, {});
}

TEST_F(PublicFiles, ExternalDataGivesFives) {
  const Model model = load("external_data.pte", {.data_files = {folder_ / "external_data.ptd"}});
  EXPECT_EQ(run(model, make_tensor<float>({2, 2}, {1, 1, 1, 1})), std::vector<double>(4, 5));
}

TEST_F(PublicFiles, ADynamicPayloadGivesTwos) {
  const Model model = load("xnnpack_dynamic.pte");
  for (const int64_t length : {8, 3}) {
    const auto count = static_cast<size_t>(length);
    EXPECT_EQ(run(model, make_tensor({length}, std::vector<float>(count, 1))), std::vector<double>(count, 2));
  }
}

// It returns the mean, unless that is zero.
TEST_F(PublicFiles, AFileOf2023Runs) {
  EXPECT_EQ(run(load("portable_2023.pte"), make_tensor<float>({1, 2}, {1, 4})), std::vector<double>{2.5});
}

TEST_F(PublicFiles, TheKeywordSpotterGivesTheSameScoresOnEveryIsa) {
  const Model model = load("kws_cortex_m.pte");
  std::vector<float> features(490);
  for (size_t i = 0; i < features.size(); ++i) features[i] = static_cast<float>(i * 37 % 41) - 25;
  const Tensor input = make_tensor({1, 1, 49, 10}, features);
  const std::vector<double> defined = run(model, input, Isa::reference);
  EXPECT_LT(std::ranges::min(defined), std::ranges::max(defined));
  for (const Isa isa : this_cpu().isas) EXPECT_EQ(run(model, input, isa), defined) << name_of(isa);
}

TEST_F(PublicFiles, NpuFilesAreDescribedAndRefused) {
  EXPECT_TRUE(
      says(load("ethos_u55_add.pte").info().methods[0].blocker.value(), Code::unsupported, {"Ethos-U"}));
  const Model stories = load("stories260k_qnn.pte");
  EXPECT_TRUE(says(unwrap(stories.method("kv_forward"))->blocker.value(), Code::unsupported, {"Qualcomm"}));
  Session session = unwrap(Session::create(stories));
  EXPECT_EQ(numbers_in(unwrap(session.run({}, "get_vocab_size"))[0]), std::vector<double>{512});
}

}  // namespace
}  // namespace sprat::test
