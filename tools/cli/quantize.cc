#include <unistd.h>

#include <iostream>
#include <utility>

#include "core/io/file.h"
#include "ptq/memory_estimate.h"
#include "ptq/quantize_model.h"
#include "ptq/recipe.h"
#include "qat/batches.h"
#include "qat/record_batches.h"
#include "runtime/model/health.h"
#include "runtime/model/model_file.h"
#include "runtime/split.h"
#include "tools/cli/commands.h"
#include "tools/cli/data_files.h"
#include "tools/cli/inputs.h"
#include "tools/cli/interrupt.h"
#include "tools/cli/job.h"
#include "tools/cli/machine.h"
#include "tools/cli/outputs.h"
#include "tools/cli/progress_bar.h"
#include "tools/cli/quantize_report.h"
#include "tools/cli/quantize_room.h"
#include "tools/cli/recipe_flags.h"
#include "tools/cli/report_text.h"

namespace ingot::cli {
namespace {

void check_files(const QuantizeFlags& flags, std::vector<std::optional<std::string>> inputs) {
  inputs.insert(inputs.end(), {flags.data, flags.recipe.file});
  check_outputs({flags.save_statistics, flags.report, flags.output}, inputs);
  // Only statistics may replace statistics, which is how they grow.
  check_outputs({flags.report, flags.output}, {flags.statistics.begin(), flags.statistics.end()});
}

// Whole records in a random order, or windows that are spread evenly over a plain text.
void take_data(const std::string& path, const QuantizeFlags& flags, const runtime::Model& model,
               const ptq::CalibrationSize& size, ptq::QuantizeOptions& options) {
  const int64_t longest = std::min(kLongRecord, model.spec().max_positions);
  const ptq::Dataset data = read_dataset(path, encoding_for(model, flags.chat),
                                         {.length = size.length,
                                          .scratch_folder = options.scratch_folder,
                                          .longest_record = longest,
                                          .shortest_text = 2,
                                          .reading = {flags.text_column}});
  if (data.summary().records > 0) {
    options.windows =
        ptq::calibration_windows(data, size.windows * size.length, longest, flags.seed);
    options.tokens_at_once = size.length;
    return;
  }
  for (const auto& [first, length] :
       ptq::window_places(data.summary().tokens, size.windows, size.length))
    options.windows.push_back(data.read({first, length}).ids);
}

void note_unused(const QuantizeFlags& flags, const ptq::Plan& plan, bool reads_text) {
  std::vector<std::string> unused;
  if (!plan.needs_statistics() && !flags.save_statistics) unused = flags.statistics;
  if (!plan.needs_statistics() && flags.recipe.observer) unused.emplace_back("--observer");
  if (!reads_text && (flags.data || flags.calibration_windows))
    unused.push_back(flags.data.value_or("--calib-size"));
  for (const std::string& name : unused) {
    std::cerr << format("{} on {} has no need of it here, so {} went unused.\n",
                        plan.recipe.method(), plan.name, name);
  }
}

ptq::Windows own_windows(const runtime::Model& model, const ptq::CalibrationSize& size,
                         uint64_t seed, const Mesh& mesh, const std::shared_ptr<Backend>& backend) {
  qat::Teacher teacher(model, backend, {.shard = runtime::split_model(model.data(), mesh)});
  const std::vector<int32_t> tokens =
      qat::held_out_teacher_text(teacher, {size.windows, size.length, seed, mesh.replicas},
                                 ProgressBar("writing text").callback());
  return ptq::cut_windows(tokens, size.windows, size.length);
}

CalibrationJob calibration_of(const QuantizeFlags& flags, const runtime::Model& model,
                              const ptq::Plan& plan) {
  const bool reads_text = (plan.needs_calibration() || flags.save_statistics) &&
                          (plan.needs_text() || flags.data || flags.statistics.empty());
  note_unused(flags, plan, reads_text);
  const bool keeps_statistics = flags.save_statistics || !flags.statistics.empty();
  if (!reads_text) return {{.keeps_statistics = keeps_statistics}};
  return {{flags.calibration_windows.value_or(kDefaultCalibrationWindows),
           std::min(kCalibrationWindowLength, model.spec().max_positions), keeps_statistics},
          !flags.data};
}

// Gets the text, and says what it is.
ptq::QuantizeOptions calibration_options(const QuantizeFlags& flags, const runtime::Model& model,
                                         const ptq::CalibrationSize& size, const Mesh& mesh,
                                         const std::shared_ptr<Backend>& backend) {
  ptq::QuantizeOptions options = {
      .mesh = mesh, .scratch_folder = std::filesystem::absolute(flags.output).parent_path()};
  if (flags.memory_budget_mib) options.memory_budget = *flags.memory_budget_mib << 20;
  if (size.windows == 0) return options;
  if (flags.data) {
    take_data(*flags.data, flags, model, size, options);
  } else {
    options.windows = own_windows(model, size, flags.seed, mesh, backend);
  }
  std::cerr << format("Calibrating on {} windows of up to {} tokens of {}.\n",
                      options.windows.size(),
                      std::ranges::max(options.windows, {}, &std::vector<int32_t>::size).size(),
                      flags.data.value_or("the model's own text"));
  return options;
}

}  // namespace

Report run_quantize(const CommonFlags& common, const QuantizeFlags& flags) {
  const ptq::Recipe recipe = checked_recipe(flags.recipe, ptq::resolved);
  const std::vector<Prompt> prompts = parse_prompts(flags);
  const std::shared_ptr<TrainingBackend> backend = make_training_backend(common);
  const std::shared_ptr<Backend> forward = forward_of(backend);
  Job& job = *common.job;
  const Mesh& mesh = job.mesh(common, forward);
  if (job.is_first()) check_files(flags, {});
  const std::filesystem::path source = locate_model(common.model, job);
  if (job.is_first()) check_files(flags, {source});

  const Stopwatch watch;
  const runtime::Model original = load_float_model(source);
  const ptq::Plan plan = ptq::plan_of(recipe, original.spec());
  check_prompts(prompts, original);
  std::cerr << "Recipe:\n" << ptq::to_text(plan.recipe);
  if (plan.unties_head)
    std::cerr << "The head and the embedding have different grids, so they are untied and stored "
                 "apart.\n";
  ptq::Statistics statistics;
  for (const std::string& file : flags.statistics)
    ptq::merge_into(statistics, ptq::read_statistics(file, original.data()));
  CalibrationJob calibration = calibration_of(flags, original, plan);
  // Data may have fewer windows than are asked for, and is quick to read.
  ptq::QuantizeOptions options;
  if (flags.data) {
    options = calibration_options(flags, original, calibration.size, mesh, forward);
    calibration.size = ptq::calibration_size(options);
    calibration.size.keeps_statistics = flags.save_statistics || !flags.statistics.empty();
  }
  const int64_t estimate =
      check_memory(flags, original.data(), plan, calibration, job, mesh, forward->threads().size());
  if (calibration
          .writes_text) {  // quantize_model() checks these too, but only after that long work.
    runtime::check_values(original.data());
    runtime::check_cache_range(original.data(), plan.kv_types);
  }
  if (job.is_first()) check_result_writable(flags.output, original.data(), plan, *backend);
  if (!flags.data) options = calibration_options(flags, original, calibration.size, mesh, forward);
  if (flags.save_statistics || !flags.statistics.empty()) options.statistics = &statistics;

  std::optional<ProgressBar> bar(plan.recipe.method());
  options.progress = bar->callback();
  runtime::ModelData result = ptq::quantize_model(original.data(), plan, *backend, options);
  bar.reset();
  if (!job.is_first()) return {};
  const runtime::Model quantized(std::move(result));

  Report report = run_prompts(prompts, quantized, flags.max_tokens, forward);
  const int64_t bytes = save_model(quantized.data(), flags.output);
  if (flags.save_statistics) {
    write_optional(report, flags.output, [&] {
      const DeferInterrupts finish_the_file;
      ptq::write_statistics(*flags.save_statistics, statistics, original.data());
    });
  }
  if (flags.report) {
    write_optional(report, flags.output, [&] {
      save_text(report_page(common, flags, plan, prompts, original, quantized, backend),
                *flags.report);
    });
  }
  append(report, written_report(flags.output, bytes, watch));
  append(report, gpu_memory_report(*forward));
  report.json.update({{"scheme", plan.name},
                      {"method", plan.recipe.method()},
                      {"calibration_windows", options.windows.size()},
                      {"estimated_memory_bytes", estimate}});
  return report;
}

}  // namespace ingot::cli
