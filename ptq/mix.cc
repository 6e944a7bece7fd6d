#include "ptq/mix.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "core/error.h"
#include "core/quant/grids.h"
#include "ptq/grid_names.h"
#include "ptq/methods/grid_search.h"
#include "ptq/methods/kept_codes.h"
#include "ptq/outline.h"
#include "runtime/interchange/export/export.h"
#include "runtime/interchange/gguf/blocks.h"
#include "runtime/interchange/gguf/places.h"
#include "runtime/model/model_file.h"

namespace ingot::ptq {
namespace {

using runtime::LayerKind;
using runtime::LayerSpec;
using runtime::ModelData;

constexpr auto kOwnGrids = std::to_array<std::string_view>(
    {"nl2/64/s8", "nl2/32/s8", "nl3/64/s8", "nl3/32/s8", "nl4/64/s8", "nl4/32/s8", "int5/64/s8",
     "int5/32/s8", "int6/64/s8", "int6/32/s8", "int8/32"});
constexpr auto kGgufGrids = std::to_array<std::string_view>(
    {"q2_k", "q3_k", "iq4_xs", "iq4_nl", "q4_k", "q5_0", "q5_k", "q6_k", "q8_0"});
// For a budget that 8 bits do not fill. Float layers are slower, so no smaller one gets any.
constexpr auto kLargeGrids = std::to_array<std::string_view>({"int8/32", "none"});
// They run about as fast as `w4a8`, and both exports hold them.
constexpr auto kDefaultGrids = std::to_array<std::string_view>({"q4_0", "q5_0", "q8_0"});

constexpr int64_t kOriginBytes = 2048;
constexpr int64_t kSampledRows = 32;
constexpr int kCurvePoints = 48;

// Those that the file holds, and so with a tied head only if it is stored apart.
std::vector<LayerSpec> stored_matrices(const ModelData& model, const Plan& plan) {
  std::vector<LayerSpec> layers = runtime::layers_of(model.info.spec);
  std::erase_if(layers, [&](const LayerSpec& layer) {
    return !plan.layers.contains(layer.name) ||
           (layer.kind == LayerKind::kHead && plan.has_one_table);
  });
  return layers;
}

int64_t matrix_bytes(const ModelData& model, const LayerSpec& matrix,
                     const std::optional<QuantSpec>& grid, const OutputFile& file) {
  if (!grid && file.is_trained) return byte_size(DType::kF32, matrix.shape);
  if (!grid) return model.parameters.at(matrix.weight_name).byte_size();
  const int64_t packed = PackedMatrix::bytes_for(*grid, matrix.shape[0], matrix.shape[1]);
  return file.is_gguf ? exporting::gguf_matrix_bytes(*grid, matrix.shape[0], matrix.shape[1])
                            .value_or(packed)
                      : packed;
}

double count_weights(const ModelData& model, const Plan& plan) {
  int64_t count = 0;
  for (const LayerSpec& matrix : stored_matrices(model, plan))
    count += matrix.shape[0] * matrix.shape[1];
  return static_cast<double>(count);
}

int64_t bytes_of_matrices(const ModelData& model, const Plan& plan, const OutputFile& file) {
  int64_t bytes = 0;
  for (const LayerSpec& matrix : stored_matrices(model, plan))
    bytes += matrix_bytes(model, matrix, plan.layers.at(matrix.name).weights, file);
  return bytes;
}

int64_t allowed_bytes(const ModelData& model, const Plan& plan, const OutputFile& file) {
  if (!has_budget(plan.recipe)) return bytes_of_matrices(model, plan, file);
  return plan.recipe.size() != 0
             ? plan.recipe.size()
             : static_cast<int64_t>(plan.recipe.bits() * count_weights(model, plan) / 8);
}

int64_t used_bytes(const ModelData& model, const Plan& plan, const OutputFile& file) {
  return plan.recipe.size() != 0 ? planned_file_size(model, plan, file)
                                 : bytes_of_matrices(model, plan, file);
}

// The flag for the least budget of this plan's kind that holds that many bytes, rounded up.
std::string budget_flag(const ModelData& model, const Plan& plan, int64_t bytes) {
  if (plan.recipe.size() == 0)
    return format(
        "--bits {:.2f}",
        std::ceil(800 * static_cast<double>(bytes + 1) / count_weights(model, plan)) / 100);
  // The file states its size, and more digits may lengthen its header by a line of 64 bytes.
  const auto needed = static_cast<double>(bytes + 64);
  return needed < 1e7 ? format("--size {:.0f}kB", std::ceil(needed / 1e3))
                      : format("--size {:.1f}MB", std::ceil(needed / 1e5) / 10);
}

// Rows that are evenly spaced along the running sum of their shares.
Tensor sampled_rows(const Weight& matrix, const std::vector<float>& shares) {
  Tensor sample = Tensor::empty(DType::kF32, {kSampledRows, matrix.columns()});
  double sum = shares.front();
  for (int64_t i = 0, row = 0; i < kSampledRows; ++i) {
    while (sum < (static_cast<double>(i) + 0.5) / kSampledRows && row + 1 < matrix.rows())
      sum += shares[++row];
    matrix.read_rows(row, 1, sample.row(i));
  }
  matrix.dense()->release_pages();
  return sample;
}

double predicted_kl(const Tensor& sample, const std::vector<float>& column_costs,
                    const QuantSpec& grid, ThreadPool& threads) {
  const GroupCost cost = weighted_squares(column_costs);
  const PackedMatrix rounded = round_to(
      search_grids(sample, grid, with_mirrors(grid, kFineFactors), cost, threads), sample, threads);
  std::vector<float> errors(sample.columns());
  double total = 0;
  for (int64_t row = 0; row < sample.rows(); ++row) {
    rounded.dequantize(row, 1, errors.data());
    std::ranges::transform(errors, std::span(sample.row(row), errors.size()), errors.begin(),
                           std::minus<>());
    total += cost(0, errors);
  }
  return total / static_cast<double>(sample.rows());
}

}  // namespace

int64_t planned_file_size(const ModelData& model, const Plan& plan, const OutputFile& file) {
  const ModelData outline = outline_of(model, plan, file.is_trained);
  const int64_t exported =
      file.is_gguf || is_for_gguf(plan.recipe) ? exporting::gguf_size(outline) : 0;
  return std::max(exported, file.is_gguf ? 0 : runtime::model_file_size(outline)) + kOriginBytes +
         file.spare_bytes;
}

void check_within_budget(const ModelData& model, const Plan& plan, const OutputFile& file) {
  if (!has_budget(plan.recipe)) return;
  const int64_t used = used_bytes(model, plan, file);
  require(
      used <= allowed_bytes(model, plan, file),
      "the recipe's grids need {}, which is more than it allows; raise its budget to that, take "
      "the budget out, or take out its mix to have another chosen",
      budget_flag(model, plan, used));
}

MixSearch::MixSearch(const ModelData& model, const Recipe& recipe, const OutputFile& file)
    : model_(model), plan_(plan_of(recipe, model.info.spec)), file_(file) {
  if (!has_budget(recipe)) {
    // A token reads one row of an embedding, so its bytes would slow decoding in any other matrix.
    plan_.layers.at(runtime::kEmbeddingName).is_pinned = !plan_.has_one_table;
    if (plan_.layers.contains(runtime::kLayerTableName))
      plan_.layers.at(runtime::kLayerTableName).is_pinned = true;
    list_items(kDefaultGrids);
    return;
  }
  const int64_t allowed = allowed_bytes(model, plan_, file);
  require(!model.info.spec.tied_head || plan_.layers.at(runtime::kEmbeddingName).is_pinned ==
                                            plan_.layers.at(runtime::kHeadName).is_pinned,
          "{} and {} are one matrix, so under a budget the rules must set the weights of both or "
          "of neither",
          runtime::kEmbeddingName, runtime::kHeadName);
  list_items(kLargeGrids);
  require(!items_.empty(), "the recipe's rules fix every matrix, which leaves a budget no choice");
  if (counted_bytes(smallest()) <= allowed) return;
  list_items(is_for_gguf(recipe) ? std::span<const std::string_view>(kGgufGrids) : kOwnGrids);
  const int64_t least = counted_bytes(smallest());
  require(least <= allowed, "this model cannot be that small{}: the least is {}",
          is_for_gguf(recipe) ? " in GGUF's types" : "", budget_flag(model, plan_, least));
  if (is_for_gguf(recipe)) list_input_grids();
}

// Types of two levels share one scale among 256 inputs, which costs much where a few are huge.
void MixSearch::list_input_grids() {
  for (Item& item : items_) {
    for (Option& option : item.options) {
      if (!option.grid) continue;
      const QuantSpec inputs = gguf::type_like(*option.grid)->input_grid().value();
      option.input_grid = std::ranges::find(input_grids_, inputs) - input_grids_.begin();
      if (option.input_grid == input_grids_.size()) input_grids_.push_back(inputs);
    }
  }
}

void MixSearch::list_items(std::span<const std::string_view> grid_names) {
  items_.clear();
  const bool for_gguf = is_for_gguf(plan_.recipe);
  // Matrices that are one tensor in GGUF take one grid, in any mix that can be exported.
  const bool joins = for_gguf || !has_budget(plan_.recipe);
  std::map<std::string, size_t> stacks;  // By a tensor's name, its item.
  const auto places = gguf::places_of(model_.info.spec);
  for (const LayerSpec& matrix : stored_matrices(model_, plan_)) {
    if (plan_.layers.at(matrix.name).is_pinned) continue;
    const auto [stack, is_new] =
        stacks.try_emplace(joins ? places.at(matrix.name).name : matrix.name, items_.size());
    if (is_new) items_.emplace_back();
    items_[stack->second].matrices.push_back(matrix);
  }
  const auto is_on_q4 = [&](const LayerSpec& matrix) {
    return lies_on_q4(*model_.parameters.at(matrix.weight_name).dense());
  };
  for (Item& item : items_) {
    const int64_t columns = item.matrices.front().shape[1];
    // GGUF may have the columns in another order, and a block cannot span two runs of that.
    const gguf::ValueHeads& moved = places.at(item.matrices.front().name).columns;
    const int64_t run = moved.is_reordered() ? moved.size : columns;
    const auto add = [&](std::string_view name) {
      Option option = {std::string(name), weight_grid_named(name), 0};
      if (for_gguf && option.grid && !exporting::gguf_matrix_bytes(*option.grid, 1, run)) return;
      for (const LayerSpec& matrix : item.matrices)
        option.bytes += matrix_bytes(model_, matrix, option.grid, file_);
      item.options.push_back(std::move(option));
    };
    std::ranges::for_each(grid_names, add);
    if (run % grids::kQ4.group_size == 0 && std::ranges::all_of(item.matrices, is_on_q4)) {
      // That grid holds them exactly, so no larger one can gain.
      add("q4_0");
      const Option exact = item.options.back();
      std::erase_if(item.options, [&](const Option& other) { return other.bytes >= exact.bytes; });
      item.options.push_back(exact);
    }
    if (item.options.empty()) add("none");
  }
}

template <class Costs>
Knapsack MixSearch::knapsack(const Costs& costs_of) const {
  std::vector<Knapsack::Item> priced;
  for (const Item& item : items_) {
    const std::vector<double> costs = costs_of(item);
    Knapsack::Item& options = priced.emplace_back();
    for (size_t i = 0; i < costs.size(); ++i) options.push_back({item.options[i].bytes, costs[i]});
  }
  return Knapsack(std::move(priced));
}

Knapsack::Choice MixSearch::smallest() const {
  Knapsack::Choice choice;
  for (const Item& item : items_) {
    const auto least = std::ranges::min_element(item.options, {}, &Option::bytes);
    choice.options.push_back(least - item.options.begin());
    choice.bytes += least->bytes;
  }
  return choice;
}

Recipe MixSearch::recipe_of(const Knapsack::Choice& choice) const {
  Recipe recipe = plan_.recipe;
  for (size_t i = 0; i < items_.size(); ++i) {
    const Option& option = items_[i].options[choice.options[i]];
    const auto add_rule = [&](const std::string& layer) {
      Rule& rule = *recipe.add_mix();
      rule.set_layers(layer);
      rule.set_weights(option.name);
      if (!option.grid && !runtime::is_looked_up(layer)) rule.set_inputs("none");
    };
    for (const LayerSpec& matrix : items_[i].matrices) {
      add_rule(matrix.name);
      if (matrix.kind == LayerKind::kEmbedding && plan_.has_one_table) add_rule(runtime::kHeadName);
    }
  }
  return recipe;
}

int64_t MixSearch::counted_bytes(const Knapsack::Choice& choice) const {
  return used_bytes(model_, plan_of(recipe_of(choice), model_.info.spec), file_);
}

// What a file has beside its matrices varies a little with the choice.
Knapsack::Choice MixSearch::fitting(const Knapsack& knapsack) const {
  const int64_t allowed = allowed_bytes(model_, plan_, file_);
  for (int64_t capacity = allowed;;) {
    Knapsack::Choice choice = knapsack.best_within(capacity);
    const int64_t excess = counted_bytes(choice) - allowed;
    if (excess <= 0) return choice;
    if (choice.bytes == knapsack.least_bytes()) return smallest();  // The constructor checked it.
    capacity = choice.bytes - excess;
  }
}

Recipe MixSearch::rough_recipe() const {
  return recipe_of(fitting(knapsack([](const Item& item) {
    double weights = 0;
    for (const LayerSpec& matrix : item.matrices)
      weights += static_cast<double>(matrix.shape[0] * matrix.shape[1]);
    std::vector<double> costs(item.options.size());
    std::ranges::transform(item.options, costs.begin(), [=](const Option& option) {
      return weights * std::exp2(-16 * static_cast<double>(option.bytes) / weights);
    });
    return costs;
  })));
}

Mix MixSearch::best(const Curvature& curvature, ThreadPool& threads) const {
  const Knapsack priced = knapsack([&](const Item& item) {
    std::vector<double> kl(item.options.size());
    for (const LayerSpec& matrix : item.matrices) {
      const MatrixCurvature& costs = curvature.at(matrix.name);
      const Tensor sample = sampled_rows(model_.parameters.at(matrix.weight_name), costs.rows);
      for (size_t i = 0; i < kl.size(); ++i) {
        const std::optional<QuantSpec>& grid = item.options[i].grid;
        if (!grid) continue;
        if (*grid != grids::kQ4 || !lies_on_q4(sample)) {
          kl[i] += with_subject(
              matrix.name, [&] { return predicted_kl(sample, costs.columns, *grid, threads); });
        }
        if (const std::optional<size_t>& inputs = item.options[i].input_grid)
          kl[i] += costs.inputs.at(*inputs);
      }
    }
    return kl;
  });
  const Knapsack::Choice choice = fitting(priced);
  Mix mix = {recipe_of(choice)};
  mix.chosen = {planned_file_size(model_, plan_of(mix.recipe, model_.info.spec), file_),
                choice.cost};
  for (int i = 0; i < kCurvePoints; ++i) {
    const Knapsack::Choice other =
        priced.best_within(priced.least_bytes() +
                           (priced.most_bytes() - priced.least_bytes()) * i / (kCurvePoints - 1));
    mix.curve.push_back({mix.chosen.bytes - choice.bytes + other.bytes, other.cost});
  }
  return mix;
}

}  // namespace ingot::ptq
