#pragma once

// Chooses each group's grid by trying several multiples of its range.

#include <array>
#include <functional>
#include <span>
#include <vector>

#include "core/quant/packed_matrix.h"

namespace ingot::ptq {

// What the errors of one row's group cost. The group starts at `first_column`.
using GroupCost = std::function<double(int64_t first_column, std::span<const float> errors)>;

// The sum of squared errors, each times its column's importance.
GroupCost weighted_squares(std::vector<float> importance);

// A wider range can win too, by moving the grid's points onto the values.
inline constexpr std::array kFineFactors = {1.0f, 0.98f, 0.96f, 0.94f, 0.92f, 0.9f,  0.87f, 0.84f,
                                            0.8f, 0.75f, 0.7f,  1.02f, 1.04f, 1.07f, 1.1f,  1.14f};

// Negates every second factor if the grid's format is lopsided.
std::vector<float> with_mirrors(const QuantSpec& spec, std::span<const float> factors);

struct GridChoice {
  QuantSpec spec;
  int64_t groups;
  std::vector<Grid> grids;  // [rows, groups]

  const Grid* row(int64_t index) const { return grids.data() + index * groups; }
};

// Among equal costs, the earlier factor wins.
GridChoice search_grids(const Tensor& weight, const QuantSpec& spec, std::span<const float> factors,
                        const GroupCost& cost, ThreadPool& threads);

PackedMatrix round_to(const GridChoice& choice, const Tensor& weight, ThreadPool& threads);

}  // namespace ingot::ptq
