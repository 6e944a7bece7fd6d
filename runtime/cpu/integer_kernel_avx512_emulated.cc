// The AVX-512 kernel's own source over SIMDe's portable intrinsics, so that tests cover it on
// machines without AVX-512.

#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_NATIVE
#include <simde/x86/avx512/add.h>
#include <simde/x86/avx512/and.h>
#include <simde/x86/avx512/broadcast.h>
#include <simde/x86/avx512/cast.h>
#include <simde/x86/avx512/cvt.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/loadu.h>
#include <simde/x86/avx512/madd.h>
#include <simde/x86/avx512/mul.h>
#include <simde/x86/avx512/or.h>
#include <simde/x86/avx512/set1.h>
#include <simde/x86/avx512/shuffle.h>
#include <simde/x86/avx512/slli.h>
#include <simde/x86/avx512/srli.h>
#include <simde/x86/avx512/storeu.h>
#include <simde/x86/avx512/xor.h>

#include <cmath>

// SIMDe's own version rounds the product before it adds.
static simde__m512 fused_multiply_add(simde__m512 a, simde__m512 b, simde__m512 c) {
  for (int i = 0; i < 16; ++i) c[i] = std::fma(a[i], b[i], c[i]);
  return c;
}
#undef _mm512_fmadd_ps
#define _mm512_fmadd_ps fused_multiply_add  // NOLINT(bugprone-reserved-identifier)

// SIMDe lacks this one.
static simde__m512i widened_bytes(simde__m128i bytes) {
  return simde_mm512_cvtepi16_epi32(simde_mm256_cvtepi8_epi16(bytes));
}
#undef _mm512_cvtepi8_epi32
#define _mm512_cvtepi8_epi32 widened_bytes  // NOLINT(bugprone-reserved-identifier)

#define INGOT_EMULATED_INTRINSICS
#define INGOT_BAND_KERNEL multiply_bands_avx512_vnni_emulated
#define INGOT_BYTE_KERNEL multiply_bytes_avx512_vnni_emulated
#define INGOT_DIRECT_KERNEL multiply_avx512_vnni_emulated
#define INGOT_VECTOR_BITS 512
#define INGOT_VNNI 1
#include "runtime/cpu/band_kernel_x86.cc"          // NOLINT(bugprone-suspicious-include)
#include "runtime/cpu/byte_product_kernel_x86.cc"  // NOLINT(bugprone-suspicious-include)
#include "runtime/cpu/direct_kernel_x86.cc"        // NOLINT(bugprone-suspicious-include)
