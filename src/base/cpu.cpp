#include "base/cpu.h"

#include <array>
#include <cstring>

#ifdef __x86_64__
#include <cpuid.h>
#elif defined(__wasm_relaxed_simd__)
#include <wasm_simd128.h>
#endif

#include "base/system.h"

namespace sprat {
namespace {

constexpr std::array isa_names = {"reference",  "scalar",      "avx2",        "avxvnni", "avx512",
                                  "avx512vnni", "neon",        "dotprod",     "i8mm",    "simd128",
                                  "relaxed",    "relaxed_dot", "relaxed_vnni"};

#ifdef __x86_64__

// eax, ebx, ecx and edx, or zeros if the CPU lacks the leaf.
std::array<unsigned, 4> cpuid(unsigned leaf, unsigned subleaf = 0) {
  std::array<unsigned, 4> words = {};
  __get_cpuid_count(leaf, subleaf, words.data(), &words[1], &words[2], &words[3]);
  return words;
}

bool has_bits(unsigned word, unsigned bits) { return (word & bits) == bits; }

// The kinds of register that the operating system saves. Not every toolchain has a __builtin_cpu_supports
// that works, so the CPU itself is asked.
unsigned saved_registers() {
  constexpr unsigned has_xgetbv = 1U << 27;
  unsigned low = 0;
  if (has_bits(cpuid(1)[2], has_xgetbv)) asm volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
}

// Its parts F, DQ, BW and VL.
bool has_avx512() {
  return has_bits(saved_registers(), 0xe6) &&
         has_bits(cpuid(7)[1], 1U << 16 | 1U << 17 | 1U << 30 | 1U << 31);
}

void add_isas(std::vector<Isa>& isas) {
  constexpr unsigned fma_avx_f16c = 1U << 12 | 1U << 28 | 1U << 29;
  constexpr unsigned avx2 = 1U << 5;
  if (!has_bits(saved_registers(), 0x6) || !has_bits(cpuid(1)[2], fma_avx_f16c) ||
      !has_bits(cpuid(7)[1], avx2))
    return;
  isas.push_back(Isa::avx2);
#ifndef SPRAT_WITHOUT_WIDE_KERNELS
  constexpr unsigned avxvnni = 1U << 4;
  constexpr unsigned avx512vnni = 1U << 11;
  if (cpuid(7)[0] >= 1 && has_bits(cpuid(7, 1)[0], avxvnni)) isas.push_back(Isa::avxvnni);
  if (!has_avx512()) return;
  isas.push_back(Isa::avx512);
  if (has_bits(cpuid(7)[2], avx512vnni)) isas.push_back(Isa::avx512vnni);
#endif
}

std::string cpu_name() {
  char brand[49] = {};
  for (size_t part = 0; part < 3; ++part) {
    std::memcpy(brand + 16 * part, cpuid(0x80000002 + static_cast<unsigned>(part)).data(), 16);
  }
  std::string name = brand;
  name.erase(0, name.find_first_not_of(' '));
  name.erase(name.find_last_not_of(' ') + 1);
  return name.empty() ? "x86-64" : name;
}

#elif defined(__aarch64__)

void add_isas(std::vector<Isa>& isas) {
  const ArmFeatures features = arm_features();
  isas.push_back(Isa::neon);
  if (features.dotprod) isas.push_back(Isa::dotprod);
  if (features.dotprod && features.i8mm) isas.push_back(Isa::i8mm);
}

std::string cpu_name() { return arm_cpu_name().value_or("arm64"); }

#elif defined(__wasm_relaxed_simd__)

// What this runtime's relaxed dot product gives for four times these factors. WebAssembly lets a runtime
// choose how it takes a code beyond 127, and whether pairs saturate, but then holds it to that choice.
int32_t relaxed_dot(int8_t weight, uint8_t code) {
  const volatile int8_t unknown_weight = weight;
  const volatile uint8_t unknown_code = code;
  const v128_t sums = wasm_i32x4_relaxed_dot_i8x16_i7x16_add(wasm_i8x16_splat(unknown_weight),
                                                             wasm_u8x16_splat(unknown_code), v128_t{});
  return wasm_i32x4_extract_lane(sums, 0);
}

// A runtime refuses a whole module for one instruction that it lacks, so this file is compiled for each
// module. The dot product is one instruction where it takes a code as signed, as Arm's does, or is exact.
void add_isas(std::vector<Isa>& isas) {
  isas.insert(isas.end(), {Isa::relaxed_dot, Isa::relaxed});
  if (relaxed_dot(-1, 255) == 4) std::swap(isas.back(), isas[isas.size() - 2]);
  if (relaxed_dot(127, 255) == 4 * 127 * 255 && relaxed_dot(-128, 255) == 4 * -128 * 255)
    isas.push_back(Isa::relaxed_vnni);
}

std::string cpu_name() { return "WebAssembly"; }

#elif defined(__wasm__)

void add_isas(std::vector<Isa>& isas) { isas.push_back(Isa::simd128); }
std::string cpu_name() { return "WebAssembly"; }

#elif defined(__arm__)

void add_isas(std::vector<Isa>& isas) {
  if (arm_features().neon) isas.push_back(Isa::neon);
}

std::string cpu_name() { return arm_cpu_name().value_or("32-bit Arm"); }

#else

void add_isas(std::vector<Isa>& /*isas*/) {}
std::string cpu_name() { return "unknown CPU"; }

#endif

}  // namespace

const char* name_of(Isa isa) { return isa_names[static_cast<size_t>(isa)]; }

std::optional<Isa> parse_isa(std::string_view name) {
  for (size_t i = 0; i < isa_names.size(); ++i) {
    if (name == isa_names[i]) return static_cast<Isa>(i);
  }
  return std::nullopt;
}

const Cpu& this_cpu() {
  static const Cpu cpu = [] {
    Cpu found = {.name = cpu_name(),
                 .isas = {Isa::reference, Isa::scalar},
                 .threads = usable_cores(),
                 .l1_bytes = cache_bytes(1).value_or(size_t{32} << 10),
                 .l2_bytes = cache_bytes(2).value_or(size_t{512} << 10)};
#ifdef __wasm__
    found.isas.pop_back();  // Every module has SIMD, and the portable kernels would only add to the download.
#endif
    add_isas(found.isas);
    return found;
  }();
  return cpu;
}

bool cpu_has_byte_permute() {
#ifdef __x86_64__
  constexpr unsigned vbmi = 1U << 1;
  static const bool has_it = has_avx512() && has_bits(cpuid(7)[2], vbmi);
  return has_it;
#else
  return false;
#endif
}

}  // namespace sprat
