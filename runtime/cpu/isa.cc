#include "runtime/cpu/isa.h"

#include "core/names.h"

namespace ingot::cpu {
namespace {

constexpr Names<Isa, 7> kNames = {{
    {Isa::kReference, "reference"},
    {Isa::kPortable, "portable"},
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
#endif
  return isas;
}

}  // namespace ingot::cpu
