#include "ptq/solving.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/cluster/exchange.h"
#include "core/quant/rows.h"

namespace ingot::ptq {
namespace {

// Each replica takes some of this part's rows.
Solution solve_by_rows(const Method& method, Problem problem, std::span<const std::string> layers,
                       const runtime::Split& split, TrainingBackend& backend) {
  Communicator& replicas = *split.mesh().replicas;
  int64_t solvers = replicas.size();
  for (size_t i = 0; i < layers.size(); ++i)
    solvers = std::min(solvers, split.own_rows(layers[i], problem.layers[i].weight).rows());

  Solution own;
  if (replicas.rank() < solvers) {
    const auto rows_to_solve = [&](const std::string& layer, const Tensor& whole) {
      const Tensor rows = *split.own_rows(layer, whole).dense();
      const Cuts cuts = even_cuts(rows.rows(), solvers);
      return rows.slice_rows(cuts[replicas.rank()],
                             cuts[replicas.rank() + 1] - cuts[replicas.rank()]);
    };
    for (size_t i = 0; i < layers.size(); ++i)
      problem.layers[i].weight = rows_to_solve(layers[i], problem.layers[i].weight);
    own = method.solve(problem, backend);
  }

  Solution solution;
  for (size_t i = 0; i < layers.size(); ++i) {
    std::vector<Weight> pieces(solvers);
    for (int solver = 0; solver < solvers; ++solver) {
      pieces[solver] = broadcast_weight(
          replicas, solver == replicas.rank() ? own.weights[i] : Weight(), solver, nullptr);
    }
    solution.weights.push_back(*stacked(pieces).packed());
  }
  return solution;
}

Solution solve_in_one_rank(const Method& method, const Problem& problem,
                           std::span<const std::string> layers, const runtime::Split& split,
                           TrainingBackend& backend) {
  Communicator& ranks = *split.mesh().own_stage;
  const bool solves = ranks.rank() == 0;
  const Solution whole = solves ? method.solve(problem, backend) : Solution();
  Solution solution;
  for (size_t i = 0; i < layers.size(); ++i) {
    const Weight rows = split.own_rows(
        layers[i], broadcast_weight(ranks, solves ? whole.weights[i] : Weight(), 0, nullptr));
    // A view would keep the other parts' rows in memory.
    const auto copy = [](const Tensor& part) { return part ? part.clone() : part; };
    solution.weights.push_back(split.has_whole_rows() ? *rows.packed()
                                                      : rows.packed()->with_parts(copy));
  }
  if (as_first_rank(ranks, static_cast<bool>(whole.input_scales)))
    solution.input_scales = *broadcast_weight(ranks, whole.input_scales, 0, nullptr).dense();
  return solution;
}

}  // namespace

Solution solve_together(const Method& method, Problem problem, std::span<const std::string> layers,
                        const runtime::Split& split, TrainingBackend& backend) {
  const bool by_rows =
      method.solves_rows_apart &&
      std::ranges::all_of(problem.layers, has_separate_rows, &Problem::Layer::grid);
  return by_rows ? solve_by_rows(method, std::move(problem), layers, split, backend)
                 : solve_in_one_rank(method, problem, layers, split, backend);
}

}  // namespace ingot::ptq
