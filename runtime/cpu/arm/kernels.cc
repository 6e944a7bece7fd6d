#include "runtime/cpu/arm/kernels.h"

#include "runtime/cpu/arm/builds.h"

namespace ingot::cpu::arm {
namespace {

// Filling a panel, and rounding up to four tokens, must take fewer instructions than it saves. It
// saves the least where weights need no decoding, and the most where scales do too.
int64_t fewest_panel_tokens(const IntegerProduct& p) {
  if (p.scale_type == ScaleType::kTwoLevels) return 4;
  return p.levels->bits == 8 ? 16 : 8;
}

template <IntegerKernel kByPanels>
void multiply(const IntegerProduct& p) {
  const bool suits_panels =
      p.tokens >= fewest_panel_tokens(p) && (p.blocks_per_span <= kPanelBlocks || p.spans == 1);
  suits_panels ? kByPanels(p) : multiply_directly_neon_dot(p);
}

}  // namespace

IntegerKernel integer_kernel(Isa isa) {
  if (isa == Isa::kNeonI8mm) return multiply<multiply_by_panels_neon_i8mm>;
  return isa == Isa::kNeonDot ? multiply<multiply_by_panels_neon_dot> : multiply_directly_neon;
}

}  // namespace ingot::cpu::arm
