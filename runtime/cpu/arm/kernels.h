#pragma once

#include "runtime/cpu/integer_kernel.h"
#include "runtime/cpu/isa.h"

namespace ingot::cpu::arm {

// The kernel for any weights, on kNeon, kNeonDot or kNeonI8mm. Only a build for aarch64 defines it.
IntegerKernel integer_kernel(Isa isa);

}  // namespace ingot::cpu::arm
