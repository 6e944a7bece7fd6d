#pragma once

// How a product with packed weights is cut into blocks and stages. No choice here changes a result.

#include <cstdint>
#include <span>

#include "core/quant/packed_matrix.h"
#include "runtime/cuda/kernels/product.h"
#include "runtime/cuda/stream.h"

namespace ingot::cuda {

struct ProductPlan {
  WarpShape shape;
  Geometry geometry;
  Product product;  // All but its pointers, and the matrices' tensor scales.
};

struct OutputUse {
  bool is_added_to = false;
  bool is_also_an_input = false;
};

// The matrices have one width and, tensor scales apart, one grid. There are at most kMostMatrices.
ProductPlan plan_product(const Properties& gpu, std::span<const PackedMatrix* const> matrices,
                         const std::optional<QuantSpec>& inputs, int64_t tokens, OutputUse output);

}  // namespace ingot::cuda
