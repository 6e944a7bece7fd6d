#pragma once

// What this machine's processor offers.

#include <cstdint>
#include <string_view>
#include <vector>

namespace ingot::cpu {

// A set of kernels. kReference is ReferenceBackend's plain loops.
enum class Isa : uint8_t { kReference, kPortable, kAvx2, kAvx512Vnni };

std::string_view name_of(Isa isa);
Isa isa_named(std::string_view name);

// Those that run here, from the slowest to the fastest.
std::vector<Isa> supported_isas();

// One for each physical core that this process may run on.
int default_thread_count();

}  // namespace ingot::cpu
