#include "ptq/quantize_model.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <ranges>
#include <utility>

#include "core/cluster/exchange.h"
#include "core/error.h"
#include "core/quant/grids.h"
#include "core/standard_floats.h"
#include "ptq/assembly.h"
#include "ptq/memory_estimate.h"
#include "ptq/memory_room.h"
#include "ptq/methods/kept_codes.h"
#include "ptq/outline.h"
#include "ptq/solving.h"
#include "ptq/stream_walker.h"
#include "runtime/model/health.h"
#include "runtime/model/identity.h"
#include "runtime/model/origin.h"

namespace ingot::ptq {
namespace {

using runtime::kEmbeddingName;
using runtime::kHeadName;
using runtime::LinearGroup;
using runtime::ModelData;

// Runtimes that join a group's layers into one matrix, as vLLM does, keep one NVFP4 tensor scale
// for it.
void share_tensor_scale(std::vector<Problem::Layer>& layers) {
  const auto is_nvfp4 = [](const Problem::Layer& layer) {
    return layer.grid.scale_type == DType::kE4m3;
  };
  float largest = 0;
  for (const Problem::Layer& layer : layers | std::views::filter(is_nvfp4))
    largest = std::max(largest, largest_magnitude(layer.weight.to(DType::kF32).values()));
  for (Problem::Layer& layer : layers | std::views::filter(is_nvfp4))
    layer.grid = layer.grid.fitted_to(largest);
}

// A method that scales the columns moves the weights off any grid.
bool keeps_codes(const Plan& plan, const Tensor& weight, const QuantSpec& grid) {
  return plan.method->solves_rows_apart && grid == grids::kQ4 && lies_on_q4(weight);
}

// This rank's shard, with its tables quantized and its blocks still in float. So is a head that
// stays tied, which is never run.
ModelData starting_point(const ModelData& model, const Plan& plan, const runtime::Split& split,
                         const Curvature* curvature, int64_t tokens, TrainingBackend& backend) {
  ModelData result = split.narrow(model);
  result.info = planned_info(result.info, plan);
  result.unverified_source = nullptr;
  for (auto& [name, weight] : result.parameters) {
    if (!plan.layers.contains(name.substr(0, name.rfind(".weight"))))
      weight = weight.dense()->to(DType::kF32);
  }
  for (const std::string& name : {kEmbeddingName, runtime::kLayerTableName, kHeadName}) {
    if (!plan.layers.contains(name)) continue;
    const std::optional<QuantSpec>& grid = plan.layers.at(name).weights;
    if (!grid || !split.holds(name) || (name == kHeadName && plan.has_one_table)) continue;
    const bool is_coarse = plan.method != &kRtn && bits_of(grid->format) < 8;
    const bool has_moment = is_coarse && curvature != nullptr && plan.method->weighs_tokens &&
                            curvature->at(name).moment;
    const Tensor weight = *runtime::linear_weights(model, name).weight.dense();
    const Method& method = keeps_codes(plan, weight, *grid)    ? kKeptCodes
                           : has_moment                        ? *plan.method
                           : is_coarse || plan.method == &kMse ? kMse
                                                               : kRtn;
    const Problem problem = {
        .layers = {{weight, *grid, name, has_moment ? curvature->at(name).moment : Tensor()}},
        .tokens = tokens};
    // Every part looks up whole rows.
    const Solution solution = runtime::is_looked_up(name)
                                  ? method.solve(problem, backend)
                                  : solve_together(method, problem, {&name, 1}, split, backend);
    result.parameters.at(name + ".weight") = solution.weights.front();
    model.release_pages();
  }
  return result;
}

class Quantizer {
 public:
  Quantizer(const ModelData& model, const Plan& plan, std::shared_ptr<runtime::Split> split,
            TrainingBackend& backend, const QuantizeOptions& options, const Curvature* curvature)
      : model_(model),
        plan_(plan),
        split_(std::move(split)),
        backend_(backend),
        options_(options),
        curvature_(curvature),
        statistics_(options.statistics != nullptr ? *options.statistics : own_statistics_),
        tokens_(count_tokens(options.windows)),
        result_(starting_point(model, plan, *split_, curvature, tokens_, backend)) {}

  // Returns this rank's shard.
  ModelData run() && {
    const std::vector<LinearGroup> all = runtime::graph_of(model_.info.spec).linear_groups();
    const std::vector<LinearGroup> own = split_->graph().linear_groups();
    auto next = own.begin();
    for (int64_t i = 0; i < std::ssize(all); ++i) {
      if (options_.progress) options_.progress(i, std::ssize(all));
      if (split_->holds(all[i].names.front())) {
        quantize_group(*next++);
        if (all[i].ends_branch) model_.release_pages();
      } else if (walker_) {
        walker_->pass_streams();
        walker_.reset();
      }
      // Later blocks wait for these in any case, and this way rank 0 can show how far they are.
      if (!options_.windows.empty()) wait_for_all(*options_.mesh.stages);
    }
    if (options_.progress) options_.progress(std::ssize(all), std::ssize(all));
    if (options_.statistics != nullptr) join_statistics();
    if (plan_.has_one_table) {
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

  void quantize_group(const LinearGroup& group) {
    const Method& method = options_.only_tables ? kRtn : *plan_.method;
    const bool keeps_ranges = plan_.needs_statistics() || options_.statistics != nullptr;
    if (!walker_ && !options_.windows.empty() && (keeps_ranges || !options_.only_tables)) {
      walker_.emplace(model_, split_, StreamWalker::Options{options_.groups(), keeps_ranges},
                      backend_);
    }
    Problem problem = {
        .range_rule = plan_.range_rule, .smoothing = plan_.recipe.smoothing(), .tokens = tokens_};
    std::vector<std::string> packed;
    for (const std::string& name : group.names) {
      const std::optional<QuantSpec>& grid = plan_.layers.at(name).weights;
      if (!grid || name == kHeadName) continue;
      const Problem::Layer layer = {*model_.parameters.at(name + ".weight").dense(), *grid, name};
      if (keeps_codes(plan_, layer.weight, *grid)) {
        result_.parameters[name + ".weight"] =
            solve_together(kKeptCodes, {{layer}}, {&name, 1}, *split_, backend_).weights.front();
        continue;
      }
      problem.layers.push_back(layer);
      packed.push_back(name);
    }
    // A method that scales the columns must fit the tensor scale afterwards.
    if (method.solves_rows_apart) share_tensor_scale(problem.layers);
    const std::vector<Tensor> moments = with_subject("the input of " + group.names.front(), [&] {
      return walker_ ? observe(group, weightings_for(packed)) : std::vector<Tensor>();
    });
    for (size_t i = 0; !moments.empty() && i < packed.size(); ++i)
      problem.layers[i].moment = moments[i % moments.size()];
    if (!packed.empty()) {
      if (method.needs_observer)
        problem.observer = &observer_at(statistics_, packed.front() + ".input");
      const Solution solution = solve_together(method, problem, packed, *split_, backend_);
      for (size_t i = 0; i < packed.size(); ++i) {
        result_.parameters[packed[i] + ".weight"] = solution.weights[i];
        if (solution.input_scales)
          result_.parameters[packed[i] + ".input_scales"] = solution.input_scales;
      }
    }
    for (const std::string& name : group.names)
      with_subject(name, [&] { set_activation_grids(result_, name, plan_, statistics_); });
    own_statistics_.clear();
  }

  // One for each of the layers, one for all, or none if the method needs no moments.
  std::vector<StreamWalker::TokenWeights> weightings_for(
      const std::vector<std::string>& layers) const {
    if (!plan_.needs_text() || options_.only_tables || layers.empty()) return {};
    std::vector<StreamWalker::TokenWeights> weightings(curvature_ != nullptr ? layers.size() : 1);
    for (size_t i = 0; curvature_ != nullptr && i < layers.size(); ++i)
      weightings[i] = curvature_->at(layers[i]).token_weights;
    return weightings;
  }

  std::vector<Tensor> observe(const LinearGroup& group,
                              std::span<const StreamWalker::TokenWeights> weightings) {
    StreamWalker& walker = walker_.value();
    std::vector<LinearWeights> layers;
    bool wants_inputs = options_.statistics != nullptr || plan_.method->needs_observer;
    Statistics seen;
    for (const std::string& name : group.names) {
      wants_inputs = wants_inputs || plan_.layers.at(name).calibrates_inputs();
      if (!plan_.layers.at(name).calibrates_outputs()) continue;
      layers.push_back(walker.float_layer(name));
      seen.emplace(name + ".output", Observer(split_->place_of(name).rows.back(), false));
    }
    Observer inputs(runtime::linear_weights(model_, group.names.front()).weight.columns(),
                    plan_.method->needs_observer && plan_.range_rule.reads_histogram());
    std::vector<Tensor> moments = walker.gather(group, weightings, [&](const Tensor& input) {
      if (wants_inputs) inputs.observe(input, backend_);
      for (const LinearWeights& layer : layers)
        seen.at(layer.name + ".output").observe(walker.output_of(layer, input), backend_);
    });
    for (const std::string& name : group.names) {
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
  const Curvature* curvature_;  // Null unless tokens are weighed.
  Statistics own_statistics_;   // Of one group, where the caller keeps none.
  Statistics& statistics_;
  int64_t tokens_;
  ModelData result_;
  std::optional<StreamWalker> walker_;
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

std::shared_ptr<const Curvature> curvature_for(const ModelData& model, const Plan& plan,
                                               TrainingBackend& backend,
                                               const QuantizeOptions& options, bool measures_costs,
                                               std::span<const QuantSpec> input_grids) {
  runtime::check_values(model);
  return std::make_shared<const Curvature>(
      measure_curvature(model,
                        {options.groups(), plan.has_one_table, measures_costs,
                         options.recomputes_blocks, options.progress, input_grids},
                        backend, options.mesh));
}

CalibrationSize calibration_size(const QuantizeOptions& options) {
  CalibrationSize size = {.keeps_statistics = options.statistics != nullptr,
                          .recomputes_blocks = options.recomputes_blocks};
  for (const WindowGroup& group : options.groups())
    size.length = std::max(size.length, std::ssize(group.tokens));
  if (size.length > 0) size.windows = ceil_div(count_tokens(options.windows), size.length);
  return size;
}

ModelData quantize_model(const ModelData& model, const Plan& plan, TrainingBackend& backend,
                         const QuantizeOptions& options) {
  const StandardFloats mode;
  model.check();
  require(!model.is_quantized(), "the model is quantized already; start from the float model");
  require(!awaits_mix(plan.recipe),
          "a recipe with a size or bits goes through ptq::run, which chooses its mix");
  if (options.windows.empty()) {
    require(!plan.needs_text(), "{} needs text to calibrate on", plan.recipe.method());
    require(!plan.needs_calibration() || options.statistics != nullptr,
            "{} needs text or statistics to calibrate on", plan.name);
  }
  for (const auto& [name, layer] : plan.layers) {
    if (backend.forward().device() != nullptr && layer.weights &&
        !facts_of(layer.weights->format).has_gpu_kernels)
      fail(ErrorCode::kUnsupported, "{} weights run only on the CPU", to_string(*layer.weights));
    require(!options.windows.empty() || !layer.calibrates_outputs() ||
                options.statistics->contains(name + ".output"),
            "the statistics lack the outputs of {}; gather them with a recipe that has its rule",
            name);
  }
  CalibrationSize size = calibration_size(options);
  const auto split = split_for(model, plan, options.mesh);
  const auto need = [&] {
    return MemoryNeed{
        memory_needed(model, plan, size, backend.forward().threads().size(), split.get())};
  };
  const MemoryRoom room(options.memory_budget);
  if (!room.holds(need())) size.recomputes_blocks = true;
  room.check(need(), "calibrate on fewer windows");
  // Up front, since a bad weight would otherwise be blamed on the next layer's input.
  runtime::check_values(model);
  runtime::check_cache_range(model, plan.kv_types);
  Json origin = {{"base", runtime::identity_text(runtime::identity_of(model))}};
  if (plan.needs_text()) origin["calibration_tokens"] = count_tokens(options.windows);
  std::shared_ptr<const Curvature> curvature;
  if (needs_curvature(model, plan)) {
    QuantizeOptions silent = options;
    silent.progress = nullptr;
    silent.recomputes_blocks = size.recomputes_blocks;
    curvature =
        options.curvature ? options.curvature : curvature_for(model, plan, backend, silent, false);
  }
  ModelData own = Quantizer(model, plan, split, backend, options, curvature.get()).run();
  runtime::add_to_origin(own.info, origin);
  if (!options.mesh.splits_model()) return own;
  if (options.mesh.replicas->rank() != 0) return {own.info};
  return assembled(std::move(own), *split, options.scratch_folder);
}

}  // namespace ingot::ptq
