#pragma once

// Chooses each matrix's grid, for the least KL within a recipe's size or bits.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ptq/curvature.h"
#include "ptq/knapsack.h"
#include "ptq/plan.h"
#include "runtime/model/model_data.h"

namespace ingot::ptq {

struct Mix {
  struct Point {
    int64_t bytes;  // Of the file, to within a few thousand.
    // As predicted for the calibration text, from the chosen matrices and any input_grids().
    double kl;
  };

  Recipe recipe;
  Point chosen = {};
  std::vector<Point> curve;  // The best at other sizes, from the least to the most.
};

struct OutputFile {
  bool is_gguf = false;
  int64_t spare_bytes = 0;  // For what is added to the model after it is quantized.
  bool is_trained = false;  // Training leaves its float matrices in f32.
};

// The size of a plan's result. If it is for GGUF, that is at least the size of its export.
int64_t planned_file_size(const runtime::ModelData& model, const Plan& plan,
                          const OutputFile& file);

// Fails if a recipe that has its mix passes its own budget.
void check_within_budget(const runtime::ModelData& model, const Plan& plan, const OutputFile& file);

class MixSearch {
 public:
  // For a recipe that awaits its mix. If no mix fits, it fails with the least budget that one does.
  // A recipe without a budget gets the default mix, in the bytes that its own grids would take.
  // The model outlives it.
  MixSearch(const runtime::ModelData& model, const Recipe& recipe, const OutputFile& file);

  // A mix of the right size from the shapes alone, to check memory and the disk by.
  Recipe rough_recipe() const;
  // The grids that llama.cpp would round inputs to, if the choice decides that.
  std::span<const QuantSpec> input_grids() const { return input_grids_; }
  // `curvature` has its costs, and those of input_grids().
  Mix best(const Curvature& curvature, ThreadPool& threads) const;

 private:
  struct Option {
    std::string name;
    std::optional<QuantSpec> grid;
    int64_t bytes;
    std::optional<size_t> input_grid;  // Its place in input_grids_.
  };
  // Matrices that take one grid.
  struct Item {
    std::vector<runtime::LayerSpec> matrices;
    std::vector<Option> options;
  };

  void list_items(std::span<const std::string_view> grid_names);
  void list_input_grids();
  // `costs_of` gives the cost of each of an item's options.
  template <class Costs>
  Knapsack knapsack(const Costs& costs_of) const;
  Knapsack::Choice smallest() const;
  Recipe recipe_of(const Knapsack::Choice& choice) const;
  // What the budget counts: the file's bytes, or the matrices'.
  int64_t counted_bytes(const Knapsack::Choice& choice) const;
  Knapsack::Choice fitting(const Knapsack& knapsack) const;

  const runtime::ModelData& model_;
  Plan plan_;
  OutputFile file_;
  std::vector<Item> items_;
  std::vector<QuantSpec> input_grids_;
};

}  // namespace ingot::ptq
