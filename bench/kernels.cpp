// Each kernel of the table against its ceiling, on one thread, with operands that fit the second-level cache.
// The ceiling is the multiply-add peak, or for a kernel without multiply-adds, the speed of a copy.
#include <deque>
#include <map>

#include "bench.h"
#include "ops/nonzero.h"
#include "ops/roi_align.h"
#include "ops/suppress.h"

namespace sprat::bench {
namespace {

using test::Build;
using test::Sample;

Value image(Sample& s, bool codes, int64_t channels = 64) {
  return s.activations({1, 28, 28, channels}, codes);
}
Value rows(Sample& s) { return s.activations({128, 384}, false); }

Value conv(Sample& s, bool codes, int64_t channels, int64_t size, int64_t stride, int64_t groups) {
  const Value x = image(s, codes, channels);
  const Window window = {size, stride, 1, size / 2, size / 2};
  return ops::conv(x, s.layer(x, {channels, size, size, channels / groups}), {window, window, groups});
}

struct Case {
  std::string what;
  Build build;
};

void add_cases_of_both_types(std::vector<Case>& cases, bool codes) {
  const Window window = {3, 2, 1, 1, 1};
  const auto binary = [=](Sample& s, Binary kind, Value a, Value b) {
    return codes ? ops::quantized_binary(a, b, s.quant(), {kind}) : ops::binary(kind, a, b);
  };
  cases.insert(
      cases.end(),
      {
          {"1x1, 32 channels", [=](Sample& s) { return conv(s, codes, 32, 1, 1, 1); }},
          {"1x1, 128 channels", [=](Sample& s) { return conv(s, codes, 128, 1, 1, 1); }},
          {"3x3 stride 2", [=](Sample& s) { return conv(s, codes, 64, 3, 2, 1); }},
          {"3x3", [=](Sample& s) { return conv(s, codes, 64, 3, 1, 1); }},
          {"3x3", [=](Sample& s) { return conv(s, codes, 128, 3, 1, 128); }},
          {"5x5", [=](Sample& s) { return conv(s, codes, 128, 5, 1, 128); }},
          {"sum", [=](Sample& s) { return binary(s, Binary::add, image(s, codes), image(s, codes)); }},
          {"scale by channel",
           [=](Sample& s) {
             return binary(s, Binary::multiply, image(s, codes), s.activations({1, 1, 1, 64}, codes));
           }},
          {"3x3 stride 2", [=](Sample& s) { return ops::max_pool(image(s, codes), {window, window}); }},
          {"3x3 stride 2", [=](Sample& s) { return ops::avg_pool(image(s, codes), {window, window}); }},
          {"",
           [=](Sample& s) {
             return codes ? ops::quantized_mean(image(s, true), 1, 3, s.quant())
                          : ops::reduce(Reduce::mean, image(s, false), 1, 3);
           }},
          {"",
           [=](Sample& s) {
             return ops::table(image(s, true), s.constant({codes ? DType::uint8 : DType::float32, {256}}));
           }},
      });
}

std::vector<Case> all_cases() {
  std::vector<Case> cases = {
      {"", [](Sample& s) { return image(s, false); }},
      {"", [](Sample& s) { return ops::quantize(image(s, false), DType::uint8, s.quant()); }},
      {"", [](Sample& s) { return ops::dequantize(image(s, true)); }},
      {"", [](Sample& s) { return ops::flip_sign(image(s, true)); }},
      {"hardswish", [](Sample& s) { return ops::unary(Unary::hardswish, rows(s)); }},
      {"silu", [](Sample& s) { return ops::unary(Unary::silu, rows(s)); }},
      {"gelu", [](Sample& s) { return ops::unary(Unary::gelu, rows(s)); }},
      {"erf", [](Sample& s) { return ops::unary(Unary::erf, rows(s)); }},
      {"maximum", [](Sample& s) { return ops::binary(Binary::maximum, rows(s), rows(s)); }},
      {"transpose", [](Sample& s) { return ops::transpose(rows(s), {1, 0}); }},
      {"planes to pixels",
       [](Sample& s) { return ops::transpose(s.activations({1, 3, 224, 224}, true), {0, 2, 3, 1}); }},
      {"channels", [](Sample& s) { return ops::concat({image(s, false, 32), image(s, false, 32)}, 3); }},
      {"rows", [](Sample& s) { return ops::gather(rows(s), ops::iota(s.graph, DType::int64, 128), {0}); }},
      {"twice the size",
       [](Sample& s) { return ops::resize(image(s, false, 32), 56, 56, {Interpolation::nearest}); }},
      {"twice the size",
       [](Sample& s) { return ops::resize(image(s, false, 32), 56, 56, {Interpolation::bilinear}); }},
      {"", [](Sample& s) { return ops::softmax(rows(s), 1, {}); }},
      {"",
       [](Sample& s) {
         return ops::layer_norm(rows(s), s.constant({DType::float32, {384}}),
                                s.constant({DType::float32, {384}}), {1e-5});
       }},
      {"argmax", [](Sample& s) { return ops::reduce(Reduce::argmax, rows(s), 0, 1); }},
      {"the best 5", [](Sample& s) { return ops::argsort(rows(s), 1, 5, true); }},
      {"", [](Sample& s) { return ops::nonzero(ops::binary(Binary::greater, rows(s), 0), 1000); }},
      {"not",
       [](Sample& s) { return ops::unary(Unary::logical_not, ops::binary(Binary::greater, rows(s), 0)); }},
      {"1000 boxes",
       [](Sample& s) {
         const Value boxes = s.input({DType::float32, {1, 1000, 4}});
         return ops::suppress(boxes, s.input({DType::float32, {1, 1, 1000}}), 1000, 1000,
                              s.graph.scalar(0.5F), {});
       }},
      {"100 boxes",
       [](Sample& s) {
         const Value x = image(s, false, 32);
         return ops::roi_align(x, s.input({DType::float32, {100, 4}}),
                               ops::full(s.graph, {DType::int64, {100}}, 0), {7, 7, 20, 2});
       }},
      {"rows",
       [](Sample& s) { return ops::scatter(rows(s), ops::iota(s.graph, DType::int64, 128), rows(s), {}); }},
      {"sum", [](Sample& s) { return ops::reduce(Reduce::sum, rows(s), 1, 2); }},
      {"128x384 by its like", [](Sample& s) { return ops::matmul(rows(s), rows(s), true); }},
      {"128x384 by 384x384",
       [](Sample& s) {
         return ops::dynamic_linear(rows(s), s.constant({DType::int8, {384, 384}}),
                                    s.constant({DType::float32, {384, 1}}), {});
       }},
  };
  add_cases_of_both_types(cases, false);
  add_cases_of_both_types(cases, true);
  return cases;
}

}  // namespace

bool bench_kernels(Isa isa) {
  const Peak peak = measure_peak(isa);
  const std::vector<Case> cases = all_cases();
  std::deque<Subject> subjects;
  std::vector<Subject*> pointers;
  std::multimap<std::string, size_t> by_kernel;
  for (const Case& each : cases) {
    pointers.push_back(&subjects.emplace_back(each.build, isa, 1));
    by_kernel.emplace(subjects.back().plan().step_infos.back().kernel, subjects.size() - 1);
  }
  const std::vector<Times> times = time_by_turns(pointers, 20, 0.002);
  const auto bytes_per_s = [&](size_t i) {
    return static_cast<double>(subjects[i].plan().step_infos.back().bytes) / times[i].best;
  };
  const double copy_speed = bytes_per_s(by_kernel.find("copy")->second);
  fmt::print(
      "\nPeak: {:.0f} G fp32 and {:.0f} G int8 multiply-adds a second; a copy moves {:.0f} GB/s.\n"
      "Winograd counts the multiply-adds that it saves, so it can pass 100%.\n\n",
      peak.fp32_macs_per_s / 1e9, peak.int8_macs_per_s / 1e9, copy_speed / 1e9);

  bool complete = true;
#define SPRAT_NAME(name) #name,
  for (const std::string_view kernel : {SPRAT_KERNELS(SPRAT_NAME)}) {
    if (kernel.starts_with("peak_")) continue;
    const auto [first, last] = by_kernel.equal_range(std::string(kernel));
    if (first == last) fmt::print("{:20} has no case here\n", kernel);
    complete = complete && first != last;
    for (auto entry = first; entry != last; ++entry) {
      const size_t i = entry->second;
      const auto macs = static_cast<double>(subjects[i].plan().step_infos.back().macs);
      const double ceiling = macs == 0                 ? copy_speed
                             : kernel.ends_with("f32") ? peak.fp32_macs_per_s
                                                       : peak.int8_macs_per_s;
      const double rate = macs == 0 ? bytes_per_s(i) : macs / times[i].best;
      fmt::print("{:20} {:20} {:8.1f} us {:6.1f} {:6} {:4.0f}% of {}\n", kernel, cases[i].what,
                 times[i].best * 1e6, rate / 1e9, macs == 0 ? "GB/s" : "GMAC/s", 100 * rate / ceiling,
                 macs == 0 ? "a copy" : "peak");
    }
  }
  return complete;
}

}  // namespace sprat::bench
