#include "ptq/job/run.h"

#include <algorithm>
#include <utility>

#include "core/io/file.h"
#include "core/io/watched_files.h"
#include "core/standard_floats.h"
#include "core/stopwatch.h"
#include "ptq/data/batcher.h"
#include "ptq/job/data_files.h"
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
#include "ptq/text_sampler.h"
#include "runtime/model/health.h"
#include "runtime/model/model_file.h"
#include "runtime/split.h"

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
  require(!request.chat.date, "calibration takes no --date");
}

void check_files(const Request& request, const Job& job,
                 std::vector<std::optional<std::string>> inputs) {
  inputs.insert(inputs.end(), {request.data, request.recipe.file});
  check_outputs(job, {request.save_statistics, request.report, request.output}, inputs);
  // Only statistics may replace statistics, which is how they grow.
  check_outputs(job, {request.report, request.output},
                {request.statistics.begin(), request.statistics.end()});
}

// Whole records in a random order, or windows that are spread evenly over a plain text.
void take_data(const std::string& path, const Request& request, const Job& job,
               const runtime::Model& model, const CalibrationSize& size, QuantizeOptions& options) {
  const int64_t longest = std::min(kLongRecord, model.spec().max_positions);
  const Dataset data = read_dataset(path, encoding_for(model, request.chat),
                                    {.length = size.length,
                                     .scratch_folder = options.scratch_folder,
                                     .longest_record = longest,
                                     .shortest_text = 2,
                                     .reading = {request.text_column}},
                                    job);
  if (data.summary().records > 0) {
    options.windows = calibration_windows(data, size.windows * size.length, longest, request.seed);
    options.tokens_at_once = size.length;
    return;
  }
  for (const auto& [first, length] :
       window_places(data.summary().tokens, size.windows, size.length))
    options.windows.push_back(data.read({first, length}).ids);
}

void note_unused(const Request& request, const Job& job, const Plan& plan, bool reads_text) {
  std::vector<std::string> unused;
  if (!plan.needs_statistics() && !request.save_statistics) unused = request.statistics;
  if (!plan.needs_statistics() && request.recipe.observer) unused.emplace_back("--observer");
  if (!reads_text && (request.data || request.calibration_windows))
    unused.push_back(request.data.value_or("--calib-size"));
  for (const std::string& name : unused) {
    job.note(format("{} on {} has no need of it here, so {} went unused.", plan.recipe.method(),
                    plan.name, name));
  }
}

CalibrationJob calibration_of(const Request& request, const Job& job, const runtime::Model& model,
                              const Plan& plan) {
  const bool reads_text = (plan.needs_calibration() || request.save_statistics) &&
                          (plan.needs_text() || request.data || request.statistics.empty());
  note_unused(request, job, plan, reads_text);
  const bool keeps_statistics = request.save_statistics || !request.statistics.empty();
  if (!reads_text) return {{.keeps_statistics = keeps_statistics}};
  return {{request.calibration_windows.value_or(kDefaultCalibrationWindows),
           std::min(kCalibrationWindowLength, model.spec().max_positions), keeps_statistics},
          !request.data};
}

// Gets the text, and says what it is.
QuantizeOptions calibration_options(const Request& request, const Job& job,
                                    const runtime::Model& model, const CalibrationSize& size,
                                    const Mesh& mesh, const std::shared_ptr<Backend>& backend) {
  QuantizeOptions options = {
      .mesh = mesh, .scratch_folder = std::filesystem::absolute(request.output).parent_path()};
  options.memory_budget = budget_of(request.memory_budget_mib);
  if (size.windows == 0) return options;
  if (request.data) {
    take_data(*request.data, request, job, model, size, options);
  } else {
    TextSampler sampler(model, backend, runtime::split_model(model.data(), mesh));
    const std::vector<int32_t> tokens = sampler.held_out_text(
        size.windows, size.length, request.seed, *mesh.replicas, job.progress("writing text"));
    options.windows = cut_windows(tokens, size.windows, size.length);
  }
  job.note(format("Calibrating on {} windows of up to {} tokens of {}.", options.windows.size(),
                  std::ranges::max(options.windows, {}, &std::vector<int32_t>::size).size(),
                  request.data.value_or("the model's own text")));
  return options;
}

}  // namespace

Result run(const Request& request, Job& job) {
  const StandardFloats mode;
  const WatchMappedFiles inputs;
  check_request(request);
  const Recipe recipe = checked_recipe(request.recipe, resolved);
  const std::shared_ptr<TrainingBackend> backend = job.make_training_backend();
  const std::shared_ptr<Backend> forward = forward_of(backend);
  const Mesh& mesh = job.make_mesh(forward);
  if (job.is_first()) check_files(request, job, {});
  const std::filesystem::path source = locate_model(request.model, job);
  if (job.is_first()) check_files(request, job, {source});

  const Stopwatch watch;
  const runtime::Model original = read_float_model(source, job);
  const Plan plan = plan_of(recipe, original.spec());
  check_prompts(request.prompts, original);
  const std::string recipe_text = to_text(plan.recipe);
  job.note("Recipe:\n" + recipe_text.substr(0, recipe_text.find_last_not_of('\n') + 1));
  if (plan.unties_head)
    job.note(
        "The head and the embedding have different grids, so they are untied and stored "
        "apart.");
  Statistics statistics;
  for (const std::string& file : request.statistics)
    merge_into(statistics, read_statistics(file, original.data()));
  CalibrationJob calibration = calibration_of(request, job, original, plan);
  // Data may have fewer windows than are asked for, and is quick to read.
  QuantizeOptions options;
  if (request.data) {
    options = calibration_options(request, job, original, calibration.size, mesh, forward);
    calibration.size = calibration_size(options);
    calibration.size.keeps_statistics = request.save_statistics || !request.statistics.empty();
  }
  const int64_t estimate = check_memory(request, original.data(), plan, calibration, job, mesh,
                                        forward->threads().size());
  // quantize_model() checks these too, but only after that long work.
  if (calibration.writes_text) {
    runtime::check_values(original.data());
    runtime::check_cache_range(original.data(), plan.kv_types);
  }
  if (job.is_first()) check_result_writable(request, job, original.data(), plan, *backend);
  if (!request.data)
    options = calibration_options(request, job, original, calibration.size, mesh, forward);
  if (request.save_statistics || !request.statistics.empty()) options.statistics = &statistics;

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
  result.bytes = save_model(job, quantized.data(), request.output, plan.needs_calibration());
  if (request.save_statistics) {
    write_optional(result.failure, request.output, [&] {
      const auto finish_the_file = job.defer_exit();
      write_statistics(*request.save_statistics, statistics, original.data());
    });
  }
  if (!has_references) write_optional(result.failure, request.output, generate);
  if (request.report) {
    write_optional(result.failure, request.output, [&] {
      save_text(job, report_page(request, job, plan, original, quantized, backend),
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
