#include "ptq/job/run.h"

#include <algorithm>
#include <utility>

#include "core/io/file.h"
#include "core/io/watched_files.h"
#include "core/standard_floats.h"
#include "core/stopwatch.h"
#include "ptq/job/budget.h"
#include "ptq/job/calibration_text.h"
#include "ptq/job/encoder_job.h"
#include "ptq/job/inputs.h"
#include "ptq/job/outputs.h"
#include "ptq/job/prompts.h"
#include "ptq/job/recipe_choice.h"
#include "ptq/job/report_page.h"
#include "ptq/job/request.h"
#include "ptq/job/room.h"
#include "ptq/memory_estimate.h"
#include "ptq/quantize_model.h"
#include "ptq/recipe.h"
#include "runtime/model/health.h"
#include "runtime/model/model_file.h"

namespace ingot::ptq {
namespace {

void check_request(const Request& request) {
  require(!request.model.empty() && !request.output.empty(), "a job needs a model and an output");
  check_range("--calib-size", request.calibration_windows, 1, 1e6);
  check_range("--memory-budget", request.memory_budget_mib, 1, kLargestCount);
  check_range("--max-tokens", std::optional(request.max_tokens), 1, kLargestCount);
  require(request.data ||
              !(request.text_column || request.chat.format || !request.chat.variables.empty()),
          "--text-column, --chat-format and --template-var need --data");
  check_range("--own-text", request.own_text, 0, 1);
  require(request.data || !request.own_text, "--own-text needs --data");
  require(!request.chat.date, "calibration takes no --date");
}

void check_files(const Request& request, const Job& job,
                 std::vector<std::optional<std::string>> inputs) {
  inputs.insert(inputs.end(), {request.data, request.recipe.file});
  check_outputs(job, {request.save_statistics, request.save_recipe, request.report, request.output},
                inputs);
  // Only statistics may replace statistics, which is how they grow.
  check_outputs(job, {request.save_recipe, request.report, request.output},
                {request.statistics.begin(), request.statistics.end()});
}

// An encoder's default, since its vectors are often compared with those of the float model.
Recipe eight_bit_recipe(RecipeChoice choice) {
  choice.scheme = "w8a8";
  return checked_recipe(choice, resolved);
}

}  // namespace

Result run(const Request& request, Job& job) {
  const StandardFloats mode;
  const WatchMappedFiles inputs;
  check_request(request);
  Recipe recipe = checked_recipe(request.recipe, resolved);
  const std::shared_ptr<TrainingBackend> backend = job.make_training_backend();
  const std::shared_ptr<Backend> forward = forward_of(backend);
  const Mesh& mesh = job.make_mesh(forward);
  if (job.is_first()) check_files(request, job, {});
  const std::filesystem::path source = locate_model(request.model, job);
  if (job.is_first()) check_files(request, job, {source});

  const Stopwatch watch;
  const runtime::Model original = read_float_model(source, job);
  const bool has_open_grids = leaves_grids_open(request.recipe);
  if (original.spec().encoder) {
    runtime::runnable_encoder_of(original);
    refuse_for_encoders(
        {{!request.prompts.empty(), "--prompts"},
         {request.report.has_value(), "--report"},
         {request.chat.format || !request.chat.variables.empty(), "a chat template"}});
    if (has_open_grids) recipe = eight_bit_recipe(request.recipe);
  }
  const std::optional<MixSearch> search =
      mix_search_for(original.data(), recipe, {names_gguf(request.output)}, has_open_grids);
  Plan plan = plan_of(search ? search->rough_recipe() : recipe, original.spec());
  check_prompts(request.prompts, original);
  Recipe settings = plan.recipe;
  settings.clear_mix();
  const std::string recipe_text = to_text(settings);
  job.note("Recipe:\n" + recipe_text.substr(0, recipe_text.find_last_not_of('\n') + 1));
  if (plan.unties_head)
    job.note(
        "The head and the embedding have different grids, so they are untied and stored "
        "apart.");
  Statistics statistics;
  for (const std::string& file : request.statistics)
    merge_into(statistics, read_statistics(file, original.data()));
  CalibrationText text(request, job, original, plan, search.has_value());
  CalibrationJob calibration = text.planned();
  const int64_t estimate = check_memory(request, original.data(), plan, calibration, job, mesh,
                                        forward->threads().size());
  // quantize_model() checks these too, but only after that long work.
  if (calibration.writes_text) {
    runtime::check_values(original.data());
    runtime::check_cache_range(original.data(), plan.kv_types);
  }
  if (job.is_first()) check_result_writable(request, job, original.data(), plan, *backend);
  QuantizeOptions options = std::move(text).finish(mesh, forward);
  options.recomputes_blocks = calibration.size.recomputes_blocks;
  if (request.save_statistics || !request.statistics.empty()) options.statistics = &statistics;
  const std::optional<Mix> mix =
      measure_layers(original.data(), plan, search, *backend, job, options);
  if (mix) plan = plan_of(mix->recipe, original.spec());

  options.progress = job.progress(plan.recipe.method());
  runtime::ModelData data = quantize_model(original.data(), plan, *backend, options);
  options.progress = nullptr;  // Ends that task.
  if (!job.is_first()) return {};
  const runtime::Model quantized(std::move(data));

  Result result = {.model = quantized,
                   .scheme = plan.name,
                   .method = plan.recipe.method(),
                   .calibration_windows = std::ssize(options.windows),
                   .estimated_memory_bytes = estimate};
  const auto generate = [&] {
    result.continuations = run_prompts(request.prompts, quantized, request.max_tokens, forward);
  };
  // References decide whether there is to be an output.
  const bool has_references = std::ranges::any_of(
      request.prompts, [](const Prompt& prompt) { return prompt.reference.has_value(); });
  if (has_references) generate();
  result.bytes = save_model(job, quantized.data(), request.output, plan.needs_calibration() || mix);
  if (request.save_recipe) {
    write_optional(result.failure, request.output,
                   [&] { save_text(job, to_text(plan.recipe), *request.save_recipe); });
  }
  if (request.save_statistics) {
    write_optional(result.failure, request.output, [&] {
      const auto finish_the_file = job.defer_exit();
      write_statistics(*request.save_statistics, statistics, original.data());
    });
  }
  if (!has_references) write_optional(result.failure, request.output, generate);
  if (request.report) {
    write_optional(result.failure, request.output, [&] {
      save_text(job, report_page(request, job, plan, mix, original, quantized, backend),
                *request.report);
    });
  }
  result.seconds = watch.seconds();
  return result;
}

Result run(const Request& request) {
  Job job;
  return run(request, job);
}

}  // namespace ingot::ptq
