// Searches each group's scale for the least squared error of its weights. It needs no data.

#include "ptq/methods/grid_search.h"
#include "ptq/methods/method.h"

namespace ingot::ptq {
namespace mse {
namespace {

Solution solve(const Problem& problem, TrainingBackend& backend) {
  ThreadPool& threads = backend.forward().threads();
  Solution solution;
  for_each_layer(problem, [&](const Tensor& weight, const QuantSpec& grid) {
    const GroupCost cost = weighted_squares(std::vector<float>(weight.columns(), 1));
    solution.weights.push_back(
        round_to(search_grids(weight, grid, kFineFactors, cost, threads), weight, threads));
  });
  return solution;
}

}  // namespace
}  // namespace mse

const Method kMse = {.solve = mse::solve, .solves_rows_apart = true};

}  // namespace ingot::ptq
