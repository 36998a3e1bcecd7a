// What loading says about files that are not models, are damaged, or cannot run here.
#include <algorithm>
#include <random>

#include "import/support.h"

namespace sprat::test {
namespace {

using namespace std::string_view_literals;

TEST(OtherFiles, AreNamedForWhatTheyAre) {
  const std::pair<std::string_view, std::string_view> files[] = {
      {"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "git lfs pull"},
      {"\n<!DOCTYPE html>\n<html lang=\"en\">", "web page"},
      {"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"sv, "image"},
      {"\xff\xd8\xff\xe0\0\x10JFIF"sv, "image"},
      {"\x93NUMPY\x01\0v\0{'descr': '<f4'"sv, "NumPy"},
      {"\x1f\x8b\x08\0\0\0\0\0"sv, "Unpack"},
      {"LITERTLM\1\0"sv, "LiteRT-LM"},
      {"\x40\0\0\0\0\0\0\0{\"weight\":"sv, "safetensors"},
      {"Entry not found", "'Entry not found'"},
      {"\x01\x02\x03\x04\x1b[2J\x09"sv, "\\x1b[2J"},
  };
  for (const auto& [bytes, word] : files) EXPECT_TRUE(fails(load_bytes(bytes), Code::unknown_format, {word}));
  EXPECT_TRUE(fails(load_bytes(""), Code::invalid_model, {"empty"}));
  EXPECT_TRUE(fails(load_bytes("\x1c\0\0\0ET13\0\0"sv), Code::unsupported, {"ET13"}));
  EXPECT_TRUE(fails(Model::load(fixture("external.ptd")), Code::unknown_format, {"external.ptd", "--data"}));
}

TEST(DamagedFiles, CutOffAnywhereSaySo) {
  const std::string whole = read_file(fixture("add_int8_io_xnnpack.pte"));
  for (size_t size = 1; size < whole.size(); size += size < 64 ? 1 : 7) {
    ASSERT_TRUE(fails(load_bytes(whole.substr(0, size)), Code::invalid_model, {"cut off"})) << size;
  }
}

void run_on_its_own_cases(const Model& model) {
  Session session = unwrap(Session::create(model, {.threads = 1}));
  for (const MethodInfo& method : model.info().methods) {
    if (method.test_cases.empty()) continue;
    const auto outputs = session.run(method.test_cases[0].inputs, method.name);
    if (!outputs) {
      EXPECT_NE(outputs.error().code, Code::internal) << outputs.error().message;
    }
  }
}

TEST(DamagedFiles, GiveAnErrorOrAResult) {
  std::mt19937 random(1);
  const LoadOptions options = {.limits = {.max_nodes = 5000, .max_bytes = 1 << 18}};
  for (const char* name :
       {"control_flow.bpte", "state_initialized.bpte", "encoder.bpte", "xnnpack_nodes.bpte"}) {
    const std::string whole = read_file(fixture(name));
    for (int round = 0; round < 150; ++round) {
      std::string damaged = whole;
      damaged[random() % damaged.size()] = static_cast<char>(random());
      damaged[random() % damaged.size() & ~3U] ^= static_cast<char>(1 << random() % 4);
      SCOPED_TRACE(fmt::format("{}, round {}", name, round));
      const Result<Model> model = load_bytes(damaged, options);
      if (model) {
        run_on_its_own_cases(*model);
      } else {
        EXPECT_NE(model.error().code, Code::internal) << model.error().message;
      }
    }
  }
}

MethodInfo method_of(const char* file, std::string_view name = {}) {
  return *unwrap(unwrap(Model::load(fixture(file))).method(name));
}

TEST(Blockers, ListEveryUnsupportedOperatorAtOnce) {
  const Error blocker = method_of("refused.pte").blocker.value();
  EXPECT_TRUE(says(blocker, Code::unsupported,
                   {"3 operators", "aten::convolution_backward.out", "mine::warp.out", "aten::add.new_out"}));
  EXPECT_FALSE(says(blocker, Code::unsupported, {"relu"}));
}

TEST(Blockers, NameTheBackendOrTheType) {
  EXPECT_TRUE(says(method_of("refused.pte", "gpu").blocker.value(), Code::unsupported,
                   {"Vulkan", "XnnpackPartitioner"}));
  EXPECT_TRUE(says(method_of("refused.pte", "float8").blocker.value(), Code::unsupported, {"float8"}));
  EXPECT_TRUE(
      says(method_of("refused.pte", "complex").blocker.value(), Code::unsupported, {"neg.out on complex"}));
}

TEST(Blockers, LeaveOtherMethodsRunning) {
  Session session = unwrap(Session::create(unwrap(Model::load(fixture("refused.pte")))));
  const Tensor reals[] = {make_tensor<float>({2}, {1, 2})};
  EXPECT_TRUE(fails(session.run(reals), Code::unsupported, {"mine::warp.out"}));
  const Tensor codes[] = {make_tensor<int8_t>({2}, {1, -2})};
  EXPECT_EQ(numbers_in(unwrap(session.run(codes, "plain integers"))[0]), (std::vector<double>{-1, 2}));
}

TEST(Blockers, AskForTheDataFile) {
  EXPECT_TRUE(says(method_of("external_portable.bpte").blocker.value(), Code::not_found,
                   {"linear.weight", "--data"}));
  EXPECT_TRUE(says(method_of("external.bpte").blocker.value(), Code::not_found, {".ptd"}));
  const LoadOptions wrong = {.data_files = {fixture("refused.pte")}};
  EXPECT_TRUE(fails(Model::load(fixture("external.bpte"), wrong), Code::unknown_format, {"not a .ptd"}));
}

std::string detail(const DelegateInfo& delegate, std::string_view label) {
  const auto found =
      std::ranges::find_if(delegate.details, [&](const auto& pair) { return pair.first == label; });
  return found == delegate.details.end() ? "" : found->second;
}

TEST(EthosU, ShowsItsTargetMemoryAndOperations) {
  const MethodInfo method = method_of("add_int8_io_ethos_u55.pte");
  EXPECT_TRUE(says(method.blocker.value(), Code::unsupported, {"Ethos-U", "XnnpackPartitioner"}));
  ASSERT_EQ(method.delegates.size(), 1U);
  EXPECT_EQ(detail(method.delegates[0], "target"), "ethos-u55-128");
  EXPECT_EQ(detail(method.delegates[0], "NPU"), "Ethos-U55, 128 multiply-adds a cycle");
  EXPECT_EQ(detail(method.delegates[0], "scratch memory"), "144 bytes");
  EXPECT_TRUE(detail(method.delegates[0], "operations").ends_with("elementwise"));
  EXPECT_NE(detail(method_of("refused.pte", "npu").delegates.at(0), "unreadable"), "");
}

void expect_quantization(const TensorInfo& info, double scale, int zero_point, std::string_view source) {
  ASSERT_TRUE(info.quantization) << info.name;
  EXPECT_NEAR(info.quantization->scale, scale, scale * 1e-5);
  EXPECT_EQ(info.quantization->zero_point, zero_point);
  EXPECT_EQ(info.quantization->quant_min, -128);
  EXPECT_EQ(info.quantization->quant_max, 127);
  EXPECT_NE(info.quantization_note.find(source), std::string::npos) << info.quantization_note;
}

TEST(IoQuantization, ComesFromConstantMethods) {
  const MethodInfo method = method_of("add_int8_io_ethos_u55.pte");
  expect_quantization(method.inputs.at(0), 1.0 / 255, -128, "input0_scale");
  expect_quantization(method.inputs.at(1), 1.0 / 255, -128, "input1_scale");
  expect_quantization(method.outputs.at(0), 2.0 / 255, -128, "output0_scale");
}

// The three files hold one model, whose parameters PyTorch wrote into the first one's constant methods.
TEST(IoQuantization, ComesFromPrefixedMethodsOperatorsOrThePayload) {
  Session stated = unwrap(Session::create(unwrap(Model::load(fixture("io_prefixed.pte")))));
  const auto number = [&](const std::string& name) {
    return numbers_in(unwrap(stated.run({}, "mine_" + name))[0])[0];
  };
  const std::pair<const char*, const char*> files[] = {{"io_prefixed.pte", "mine_"},
                                                       {"io_operators.pte", "quantize_per_tensor"},
                                                       {"io_payload.pte", "XNNPACK"}};
  for (const auto& [file, source] : files) {
    const MethodInfo method = method_of(file);
    for (const TensorInfo& info : {method.inputs.at(0), method.outputs.at(0)}) {
      expect_quantization(info, number(info.name + "_scale"), static_cast<int>(number(info.name + "_zp")),
                          source);
    }
  }
}

TEST(IoQuantization, IsNeverGuessed) {
  for (const char* name : {"npu", "lost"}) {
    const MethodInfo method = method_of("refused.pte", name);
    for (const TensorInfo& info : {method.inputs.at(0), method.outputs.at(0)}) {
      EXPECT_FALSE(info.quantization);
      EXPECT_NE(info.quantization_note.find("QuantizeInputs"), std::string::npos);
    }
  }
  const TensorInfo plain = method_of("refused.pte", "plain integers").inputs.at(0);
  EXPECT_FALSE(plain.quantization);
  EXPECT_EQ(plain.quantization_note, "");
}

}  // namespace
}  // namespace sprat::test
