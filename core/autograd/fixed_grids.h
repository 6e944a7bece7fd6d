#pragma once

// Training on the grids that a post-training method has chosen. All of this is on the host.
// `factors` is f32 [rows, supers]: what each float scale is multiplied by. It may be no tensor.

#include "core/quant/packed_matrix.h"

namespace ingot {

// Whether each row has float scales of its own, which can therefore be learned.
constexpr bool has_free_scales(const QuantSpec& spec) {
  return spec.group_rows == 1 && !spec.then_e4m3 &&
         (spec.scale_type == DType::kF32 || spec.scale_type == DType::kF16);
}

// The values that repack() turns into this matrix's own codes: each in the middle of its step.
Tensor latent_values(const PackedMatrix& packed);
// The same, but each anywhere in its step, by a fixed random draw. Moving all by a tenth of a step
// then changes a tenth of the codes, as it does for weights that were plainly rounded. From the
// middle no code changes at first, and then all do at once.
Tensor spread_latent_values(const PackedMatrix& packed);

// Rounds f32 values on the grids of `start`, and only then applies the factors. With no values, the
// codes stay. Fails with kNumeric on a value or a scale that is not finite.
PackedMatrix repack(const PackedMatrix& start, const Tensor& values, const Tensor& factors,
                    ThreadPool& threads);

// From the gradient of the values that `packed`, a result of repack(), stands for.
void factor_gradient(const PackedMatrix& packed, const Tensor& factors,
                     const Tensor& value_gradient, Tensor& result, ThreadPool& threads);

}  // namespace ingot
