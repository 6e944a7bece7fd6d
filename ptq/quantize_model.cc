#include "ptq/quantize_model.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <utility>

#include "core/cluster/exchange.h"
#include "core/error.h"
#include "ptq/assembly.h"
#include "ptq/memory_estimate.h"
#include "ptq/recipe.h"
#include "ptq/solving.h"
#include "ptq/stages.h"

namespace ingot::ptq {
namespace {

using runtime::kEmbeddingName;
using runtime::kHeadName;
using runtime::ModelData;

void release_pages(const ModelData& model) {
  for (const auto& [name, weight] : model.parameters) weight.dense()->release_pages();
}

bool stays_tied(const ModelData& model, const Plan& plan) {
  return model.info.spec.tied_head && !plan.unties_head;
}

// Up front, since a bad weight would otherwise be blamed on the next layer's input.
void check_finite(const ModelData& model) {
  for (const auto& [name, weight] : model.parameters) {
    std::vector<float> row(weight.columns());
    for (int64_t i = 0; i < weight.rows(); ++i) {
      release_rows_before(*weight.dense(), i);
      weight.read_rows(i, 1, row.data());
      if (!std::isfinite(largest_magnitude(row))) {
        fail(ErrorCode::kNumeric, "{} holds a NaN or an infinity", name);
      }
    }
    weight.dense()->release_pages();
  }
}

// This rank's share, with its tables quantized and its blocks still in float. So is a head that
// stays tied, which is never run.
ModelData starting_point(const ModelData& model, const Plan& plan, const runtime::Split& split,
                         TrainingBackend& backend) {
  ModelData result = split.narrow(model);
  result.info.scheme = plan.name;
  result.info.recipe = to_text(plan.recipe);
  result.info.kv_types = plan.kv_types;
  for (auto& [name, weight] : result.parameters) {
    if (!plan.layers.contains(name.substr(0, name.rfind(".weight"))))
      weight = weight.dense()->to(DType::kF32);
  }
  for (const std::string& name : {kEmbeddingName, kHeadName}) {
    const std::optional<QuantSpec>& grid = plan.layers.at(name).weights;
    if (!grid || !split.holds(name) || (name == kHeadName && stays_tied(model, plan))) continue;
    const bool searches =
        plan.method == &kMse || (plan.method != &kRtn && bits_of(grid->format) == 4);
    const Method& method = searches ? kMse : kRtn;
    const Problem problem = {{{*runtime::linear_weights(model, name).weight.dense(), *grid}}};
    result.parameters.at(name + ".weight") = with_subject(name, [&] {
      // Every part looks up the whole embedding.
      const Solution solution = name == kEmbeddingName
                                    ? method.solve(problem, backend)
                                    : solve_together(method, problem, {&name, 1}, split, backend);
      return solution.weights.front();
    });
    release_pages(model);
  }
  return result;
}

class Quantizer {
 public:
  Quantizer(const ModelData& model, const Plan& plan, std::shared_ptr<runtime::Split> split,
            TrainingBackend& backend, const QuantizeOptions& options)
      : model_(model),
        plan_(plan),
        split_(std::move(split)),
        backend_(backend),
        options_(options),
        statistics_(options.statistics != nullptr ? *options.statistics : own_statistics_),
        result_(starting_point(model, plan, *split_, backend)) {}

  // Returns this rank's share.
  ModelData run() && {
    const std::vector<StageLayers> stages = stages_of(model_.info.spec);
    for (int64_t i = 0; i < std::ssize(stages); ++i) {
      if (options_.progress) options_.progress(i, std::ssize(stages));
      if (split_->holds(stages[i].names.front())) {
        with_subject(stages[i].names.front(), [&] { quantize_stage(stages[i]); });
        if (stages[i].adds_to_stream()) release_pages(model_);
      } else if (walker_) {
        walker_->pass_streams();
        walker_.reset();
      }
      // Later blocks wait for these in any case, and this way rank 0 can show how far they are.
      if (!options_.windows.empty()) wait_for_all(*options_.mesh.stages);
    }
    if (options_.progress) options_.progress(std::ssize(stages), std::ssize(stages));
    if (options_.statistics != nullptr) join_statistics();
    if (stays_tied(model_, plan_)) {
      result_.info.spec.tied_head = true;
      result_.parameters.erase(kHeadName + ".weight");
    }
    return std::move(result_);
  }

 private:
  void join_statistics() {
    if (options_.mesh.stages->size() == 1) return;
    std::erase_if(statistics_, [&](const auto& named) {
      return !split_->holds(named.first.substr(0, named.first.rfind('.')));
    });
    statistics_ = merged_over(*options_.mesh.stages, std::move(statistics_));
  }

  void quantize_stage(const StageLayers& stage) {
    if (!walker_ && !options_.windows.empty()) {
      const bool keeps_ranges = plan_.needs_statistics() || options_.statistics != nullptr;
      walker_.emplace(model_, result_, split_,
                      StageWalker::Options{grouped(options_.windows, options_.tokens_at_once),
                                           plan_.method->moments, keeps_ranges},
                      backend_);
    }
    Problem problem = {.range_rule = plan_.range_rule, .smoothing = plan_.recipe.smoothing()};
    std::vector<std::string> packed;
    for (const std::string& name : stage.names) {
      const std::optional<QuantSpec>& grid = plan_.layers.at(name).weights;
      if (!grid || name == kHeadName) continue;
      problem.layers.push_back({*model_.parameters.at(name + ".weight").dense(), *grid});
      packed.push_back(name);
    }
    const Moments moments =
        walker_ ? observe(stage, plan_.needs_text() && !packed.empty()) : Moments();
    if (!packed.empty()) {
      problem.moments = &moments;
      if (plan_.method->needs_observer)
        problem.observer = &observer_at(statistics_, packed.front() + ".input");
      const Solution solution = solve_together(*plan_.method, problem, packed, *split_, backend_);
      for (size_t i = 0; i < packed.size(); ++i) {
        result_.parameters[packed[i] + ".weight"] = solution.weights[i];
        if (solution.input_scales)
          result_.parameters[packed[i] + ".input_scales"] = solution.input_scales;
      }
    }
    for (const std::string& name : stage.names)
      set_activation_grids(result_, name, plan_, statistics_);
    own_statistics_.clear();
    if (walker_) walker_->advance(stage);
  }

  Moments observe(const StageLayers& stage, bool wants_moments) {
    StageWalker& walker = walker_.value();
    std::vector<LinearWeights> layers;
    bool wants_inputs = options_.statistics != nullptr || plan_.method->needs_observer;
    Statistics seen;
    for (const std::string& name : stage.names) {
      wants_inputs = wants_inputs || plan_.layers.at(name).calibrates_inputs();
      if (!plan_.layers.at(name).calibrates_outputs()) continue;
      layers.push_back(walker.float_layer(name));
      seen.emplace(name + ".output", Observer(split_->place_of(name).rows.back(), false));
    }
    Observer inputs(runtime::linear_weights(model_, stage.names.front()).weight.columns(),
                    plan_.method->needs_observer && plan_.range_rule.reads_histogram());
    Moments moments = walker.gather(stage, wants_moments, [&](const Tensor& input) {
      if (wants_inputs) inputs.observe(input, backend_);
      for (const LinearWeights& layer : layers)
        seen.at(layer.name + ".output").observe(walker.output_of(layer, input), backend_);
    });
    for (const std::string& name : stage.names) {
      if (wants_inputs) seen.emplace(name + ".input", inputs);
    }
    merge_into(statistics_, merged_over(*options_.mesh.replicas, std::move(seen)));
    return moments;
  }

  const ModelData& model_;
  const Plan& plan_;
  std::shared_ptr<runtime::Split> split_;
  TrainingBackend& backend_;
  const QuantizeOptions& options_;
  Statistics own_statistics_;  // Of one stage, where the caller keeps none.
  Statistics& statistics_;
  ModelData result_;
  std::optional<StageWalker> walker_;
};

}  // namespace

void set_activation_grids(ModelData& model, const std::string& name, const Plan& plan,
                          const Statistics& statistics) {
  const auto calibrated = [&](std::optional<QuantSpec> grid, const char* place,
                              const Tensor& scales) {
    if (!grid || !grid->is_calibrated()) return grid;
    const Observer& observer = observer_at(statistics, name + place);
    // NVFP4's tensor scale only keeps its blocks' scales within E4M3.
    const NumberFormat format =
        grid->format == NumberFormat::kE2m1 ? NumberFormat::kE4m3 : grid->format;
    if (!scales) return std::optional(grid->fitted_to(observer.range(plan.range_rule, format)));
    std::vector<float> ranges = observer.channel_ranges(plan.range_rule, format);
    std::ranges::transform(ranges, scales.values(), ranges.begin(), std::multiplies<>());
    return std::optional(grid->fitted_to(std::ranges::max(ranges)));
  };
  const LayerPlan& layer = plan.layers.at(name);
  if (!layer.inputs && !layer.outputs) return;
  model.activations[name] = {
      calibrated(layer.inputs, ".input", runtime::linear_weights(model, name).input_scales),
      calibrated(layer.outputs, ".output", {})};
}

std::shared_ptr<runtime::Split> split_for(const ModelData& model, const Plan& plan,
                                          const Mesh& mesh) {
  auto split = std::make_shared<runtime::Split>(model, mesh, stage_costs(model, plan));
  for (const auto& [name, layer] : plan.layers) split->check_outputs(name, layer.outputs);
  return split;
}

ModelData quantize_model(const ModelData& model, const Plan& plan, TrainingBackend& backend,
                         const QuantizeOptions& options) {
  model.check();
  require(!model.is_quantized(), "the model is quantized already; start from the float model");
  if (options.windows.empty()) {
    require(!plan.needs_text(), "{} needs text to calibrate on", plan.recipe.method());
    require(!plan.needs_calibration() || options.statistics != nullptr,
            "{} needs text or statistics to calibrate on", plan.name);
  }
  for (const auto& [name, layer] : plan.layers) {
    if (backend.forward().device() != nullptr && layer.weights && is_listed(layer.weights->format))
      fail(ErrorCode::kUnsupported, "{} weights run only on the CPU", to_string(*layer.weights));
    require(!options.windows.empty() || !layer.calibrates_outputs() ||
                options.statistics->contains(name + ".output"),
            "the statistics lack the outputs of {}; gather them with a recipe that has its rule",
            name);
  }
  CalibrationSize size = {.keeps_statistics = options.statistics != nullptr};
  int64_t tokens = 0;
  for (const WindowGroup& group : grouped(options.windows, options.tokens_at_once)) {
    size.length = std::max(size.length, std::ssize(group.tokens));
    tokens += std::ssize(group.tokens);
  }
  size.windows = tokens > 0 ? ceil_div(tokens, size.length) : 0;
  const auto split = split_for(model, plan, options.mesh);
  check_memory(memory_needed(model, plan, size, backend.forward().threads().size(), split.get()),
               options.memory_budget);
  ModelData unchecked = split->narrow(model);
  if (model.info.spec.tied_head) unchecked.parameters.erase(kHeadName + ".weight");
  check_finite(unchecked);
  ModelData own = Quantizer(model, plan, split, backend, options).run();
  if (!options.mesh.splits_model()) return own;
  if (options.mesh.replicas->rank() != 0) return {own.info};
  return assembled(std::move(own), *split, options.scratch_folder);
}

}  // namespace ingot::ptq
