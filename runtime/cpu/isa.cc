#include "runtime/cpu/isa.h"

#include <cpuinfo.h>
#include <sched.h>

#include <algorithm>
#include <set>

#include "core/names.h"

namespace ingot::cpu {
namespace {

constexpr Names<Isa, 4> kNames = {{
    {Isa::kReference, "reference"},
    {Isa::kPortable, "portable"},
    {Isa::kAvx2, "avx2"},
    {Isa::kAvx512Vnni, "avx512_vnni"},
}};

void probe_processor() {
  if (!cpuinfo_initialize()) {
    fail(ErrorCode::kUnsupported, "cannot identify the processor; are /proc and /sys mounted?");
  }
}

}  // namespace

std::string_view name_of(Isa isa) { return name_in(kNames, isa); }

Isa isa_named(std::string_view name) { return value_in(kNames, name, "instruction set"); }

std::vector<Isa> supported_isas() {
  probe_processor();
  std::vector<Isa> isas = {Isa::kReference, Isa::kPortable};
  if (cpuinfo_has_x86_avx2() && cpuinfo_has_x86_fma3() && cpuinfo_has_x86_f16c() &&
      cpuinfo_has_x86_bmi2()) {
    isas.push_back(Isa::kAvx2);
    if (cpuinfo_has_x86_avx512vnni() && cpuinfo_has_x86_avx512bw() && cpuinfo_has_x86_avx512dq() &&
        cpuinfo_has_x86_avx512vl()) {
      isas.push_back(Isa::kAvx512Vnni);
    }
  }
  return isas;
}

int default_thread_count() {
  probe_processor();
  cpu_set_t allowed;
  const bool has_mask = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  std::set<const cpuinfo_core*> cores;
  for (uint32_t i = 0; i < cpuinfo_get_processors_count(); ++i) {
    const cpuinfo_processor* processor = cpuinfo_get_processor(i);
    if (!has_mask || CPU_ISSET(processor->linux_id, &allowed)) cores.insert(processor->core);
  }
  return std::max(1, static_cast<int>(cores.size()));
}

}  // namespace ingot::cpu
