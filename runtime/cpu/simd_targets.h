#pragma once

// Include before Highway. It compiles a file once for each Isa, and for no other target.

#include <hwy/detect_compiler_arch.h>

#if HWY_ARCH_X86_64
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE2 | HWY_EMU128 | HWY_SCALAR))
// Lets the targets stand on the features that supported_isas() checks.
#define HWY_DISABLE_PCLMUL_AES
#else
// On Arm, one copy in Armv8.0's NEON serves every Isa.
#define HWY_COMPILE_ONLY_STATIC
#endif

#include "runtime/cpu/isa.h"

// The copy of `function` that was compiled for `isa`.
#if HWY_ARCH_X86_64
#define INGOT_FOR_ISA(isa, function)         \
  ((isa) >= Isa::kAvx512 ? &N_AVX3::function \
   : (isa) >= Isa::kAvx2 ? &N_AVX2::function \
                         : &HWY_STATIC_DISPATCH(function))
#else
#define INGOT_FOR_ISA(isa, function) (static_cast<void>(isa), &HWY_STATIC_DISPATCH(function))
#endif
