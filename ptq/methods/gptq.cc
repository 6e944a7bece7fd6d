// GPTQ (Frantar et al., 2023), which rounds a layer for the least squared error of its outputs. As
// in GuidedQuant (Kim et al., 2025), each token counts by how much the model's predictions depend
// on the output there. sweep.h has the arithmetic.

#include <algorithm>

#include "core/arithmetic.h"
#include "ptq/methods/grid_search.h"
#include "ptq/methods/method.h"
#include "ptq/methods/sweep.h"

namespace ingot::ptq {
namespace gptq {
namespace {

PackedMatrix solve_layer(const Problem::Layer& layer, int64_t tokens, ThreadPool& threads) {
  const Tensor& weight = layer.weight;
  const int64_t rows = weight.rows();
  check_weight_spec(layer.grid);
  const bool picks = picks_scales_in_sweep(layer.grid);
  const InputFactor factor(layer.moment, tokens, picks ? layer.grid.group_size : 1, threads);
  const int64_t groups = layer.grid.groups(weight.columns());
  GridChoice choice = picks
                          ? GridChoice{layer.grid, groups, std::vector<Grid>(rows * groups)}
                          : search_grids(weight, layer.grid, with_mirrors(layer.grid, kFineFactors),
                                         weighted_squares(factor.importance()), threads);
  Tensor codes = Tensor::empty(DType::kI8, weight.shape());
  threads.for_each(ceil_div(rows, kSweptRows), [&](int64_t task) {
    const int64_t first = task * kSweptRows;
    const int64_t count = std::min(kSweptRows, rows - first);
    release_rows_before(weight, first);
    sweep(choice.spec, factor, weight.slice_rows(first, count), codes.row<int8_t>(first),
          &choice.grids[first * groups], threads);
  });
  return PackedMatrix::build(choice.spec, rows, weight.columns(), threads,
                             [&](int64_t row, int8_t* row_codes, Grid* grids) {
                               std::copy_n(codes.row<int8_t>(row), codes.columns(), row_codes);
                               std::copy_n(choice.row(row), groups, grids);
                             });
}

Solution solve(const Problem& problem, TrainingBackend& backend) {
  Solution solution;
  for (const Problem::Layer& layer : problem.layers)
    solution.weights.push_back(with_subject(layer.name, [&] {
      return solve_layer(layer, problem.tokens, backend.forward().threads());
    }));
  return solution;
}

}  // namespace
}  // namespace gptq

const Method kGptq = {
    .solve = gptq::solve, .needs_moment = true, .weighs_tokens = true, .solves_rows_apart = true};

}  // namespace ingot::ptq
