// Instruction sets, and what this machine offers.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sprat {

// `reference` runs every operator's plain definition; `scalar` is the portable build of the tuned kernels.
// The last four are WebAssembly's: its SIMD, its relaxed SIMD, and that on a CPU with a signed int8 dot
// product or with AVX-VNNI.
enum class Isa {
  reference,
  scalar,
  avx2,
  avxvnni,
  avx512,
  avx512vnni,
  neon,
  dotprod,
  i8mm,
  simd128,
  relaxed,
  relaxed_dot,
  relaxed_vnni,
};

const char* name_of(Isa isa);
std::optional<Isa> parse_isa(std::string_view name);

// Whether one instruction multiplies and adds four int8 pairs.
constexpr bool has_int8_dot_product(Isa isa) {
  return isa == Isa::avxvnni || isa == Isa::avx512vnni || isa == Isa::dotprod || isa == Isa::i8mm ||
         isa == Isa::relaxed_dot || isa == Isa::relaxed_vnni;
}

struct Cpu {
  std::string name;
  std::vector<Isa> isas;  // Those that this build can run here, the best last.
  int threads = 1;        // The default: physical cores within the affinity mask and the cgroup quota.
  size_t l1_bytes = 0;    // Data cache of one core.
  size_t l2_bytes = 0;
};

const Cpu& this_cpu();

// What one core can do at best, measured now in a few tens of milliseconds. Zero for `Isa::reference` and for
// an instruction set that this CPU lacks.
struct Peak {
  double fp32_macs_per_s = 0;
  double int8_macs_per_s = 0;  // With exact sums.
};
Peak measure_peak(Isa isa);

}  // namespace sprat
