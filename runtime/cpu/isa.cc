#include "runtime/cpu/isa.h"

#ifdef __aarch64__
#include <sys/auxv.h>
#endif

#include "core/names.h"

namespace ingot::cpu {
namespace {

constexpr Names<Isa, 10> kNames = {{
    {Isa::kReference, "reference"},
    {Isa::kPortable, "portable"},
    {Isa::kNeon, "neon"},
    {Isa::kNeonDot, "neon_dot"},
    {Isa::kNeonI8mm, "neon_i8mm"},
    {Isa::kAvx2, "avx2"},
    {Isa::kAvxVnni, "avx_vnni"},
    {Isa::kAvx512, "avx512"},
    {Isa::kAvx512Vnni, "avx512_vnni"},
    {Isa::kAmx, "amx"},
}};

}  // namespace

std::string_view name_of(Isa isa) { return name_in(kNames, isa); }

Isa isa_named(std::string_view name) { return value_in(kNames, name, "instruction set"); }

std::vector<Isa> supported_isas() {
  std::vector<Isa> isas = {Isa::kReference, Isa::kPortable};
#ifdef __x86_64__
  // These also ask whether the operating system saves the registers.
  if (!__builtin_cpu_supports("x86-64-v3")) return isas;
  isas.push_back(Isa::kAvx2);
  if (__builtin_cpu_supports("avxvnni")) isas.push_back(Isa::kAvxVnni);
  if (!__builtin_cpu_supports("x86-64-v4")) return isas;
  isas.push_back(Isa::kAvx512);
  if (!__builtin_cpu_supports("avx512vnni")) return isas;
  isas.push_back(Isa::kAvx512Vnni);
  if (__builtin_cpu_supports("amx-int8")) isas.push_back(Isa::kAmx);
#elif defined(__aarch64__)
  // Linux's HWCAP2_I8MM, which the headers of glibc 2.28 lack.
  constexpr uint64_t kHasI8mm = 1 << 13;
  isas.push_back(Isa::kNeon);
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) == 0) return isas;
  isas.push_back(Isa::kNeonDot);
  if ((getauxval(AT_HWCAP2) & kHasI8mm) != 0) isas.push_back(Isa::kNeonI8mm);
#endif
  return isas;
}

}  // namespace ingot::cpu
