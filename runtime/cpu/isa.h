#pragma once

// What this machine's processor offers.

#include <cstdint>
#include <string_view>
#include <vector>

namespace ingot::cpu {

// A set of kernels. kReference is ReferenceBackend's plain loops. kAmx runs those of kAvx512Vnni,
// and gives oneDNN the products that tiles suit. Arm's sets come before x86's, so that "at least
// kAvx2" never holds on Arm.
enum class Isa : uint8_t {
  kReference,
  kPortable,
  kNeon,
  kNeonDot,
  kNeonI8mm,
  kAvx2,
  kAvxVnni,
  kAvx512,
  kAvx512Vnni,
  kAmx
};

std::string_view name_of(Isa isa);
Isa isa_named(std::string_view name);

// Those that run here, from the slowest to the fastest.
std::vector<Isa> supported_isas();

}  // namespace ingot::cpu
