// Rounds each weight to the nearest point of the grid that the scheme's own rule gives.

#include "ptq/methods/method.h"

namespace ingot::ptq {
namespace rtn {
namespace {

Solution solve(const Problem& problem, TrainingBackend& backend) {
  Solution solution;
  for_each_layer(problem, [&](const Tensor& weight, const QuantSpec& grid) {
    solution.weights.push_back(PackedMatrix::quantize(weight, grid, backend.forward().threads()));
  });
  return solution;
}

}  // namespace
}  // namespace rtn

const Method kRtn = {.solve = rtn::solve, .solves_rows_apart = true};

}  // namespace ingot::ptq
