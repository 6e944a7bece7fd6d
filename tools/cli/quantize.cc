#include <unistd.h>

#include <iostream>
#include <utility>

#include "core/io/file.h"
#include "ptq/memory_estimate.h"
#include "ptq/quantize_model.h"
#include "ptq/recipe.h"
#include "qat/batches.h"
#include "qat/data/batching.h"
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
  const qat::Dataset data = read_dataset(path, encoding_for(model, flags.chat),
                                         {.length = size.length,
                                          .scratch_folder = options.scratch_folder,
                                          .longest_record = longest,
                                          .shortest_text = 2,
                                          .reading = {flags.text_column}});
  if (data.summary().records > 0) {
    options.windows =
        qat::calibration_windows(data, size.windows * size.length, longest, flags.seed);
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
  qat::Teacher teacher(model, backend, {.share = runtime::split_model(model.data(), mesh)});
  const std::vector<int32_t> tokens =
      qat::held_out_teacher_text(teacher, {size.windows, size.length, seed, mesh.replicas},
                                 ProgressBar("writing text").callback());
  return ptq::cut_windows(tokens, size.windows, size.length);
}

// Says what is calibrated on, and refuses a plan that cannot fit before any text is written.
ptq::QuantizeOptions calibration_options(const QuantizeFlags& flags, const runtime::Model& model,
                                         const ptq::Plan& plan, const Job& job, const Mesh& mesh,
                                         const std::shared_ptr<Backend>& backend) {
  const auto split = ptq::split_for(model.data(), plan, mesh);
  ptq::QuantizeOptions options = {
      .mesh = mesh, .scratch_folder = std::filesystem::absolute(flags.output).parent_path()};
  options.memory_budget = flags.memory_budget_mib ? *flags.memory_budget_mib << 20
                                                  : sysconf(_SC_PHYS_PAGES) *
                                                        sysconf(_SC_PAGESIZE) / job.ranks_on_host();
  const bool reads_text = (plan.needs_calibration() || flags.save_statistics) &&
                          (plan.needs_text() || flags.data || flags.statistics.empty());
  note_unused(flags, plan, reads_text);
  // The report runs both models whole.
  if (flags.report && job.is_first())
    ptq::check_memory(model.data().byte_size() +
                          ptq::memory_needed(model.data(), plan, {}, backend->threads().size()),
                      options.memory_budget);
  if (!reads_text) return options;

  const ptq::CalibrationSize size = {flags.calibration_windows.value_or(kDefaultCalibrationWindows),
                                     std::min(kCalibrationWindowLength, model.spec().max_positions),
                                     flags.save_statistics || !flags.statistics.empty()};
  if (flags.data) {
    take_data(*flags.data, flags, model, size, options);
  } else {
    // Writing text takes the whole float model, and a cache for each of up to 32 sequences.
    const runtime::ModelSpec& spec = model.spec();
    const int64_t bytes_per_token = 4 * (spec.layers * spec.kv_heads * spec.head_size + spec.width);
    const int64_t writing = model.data().byte_size() +
                            std::min<int64_t>(size.windows, 32) * size.length * bytes_per_token;
    ptq::check_memory(std::max(writing / mesh.own_replica->size(),
                               ptq::memory_needed(model.data(), plan, size,
                                                  backend->threads().size(), split.get())),
                      options.memory_budget);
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
  ptq::QuantizeOptions options = calibration_options(flags, original, plan, job, mesh, forward);
  if (flags.save_statistics || !flags.statistics.empty()) options.statistics = &statistics;

  std::optional<ProgressBar> bar(plan.recipe.method());
  options.progress = bar->callback();
  runtime::ModelData result = ptq::quantize_model(original.data(), plan, *backend, options);
  bar.reset();
  if (!job.is_first()) return {};
  const runtime::Model quantized(std::move(result));

  Report report = run_prompts(prompts, quantized, flags.max_tokens, forward);
  const std::string page =
      flags.report ? report_page(common, flags, plan, prompts, original, quantized, backend) : "";
  const DeferInterrupts finish_the_files;
  const int64_t bytes = save_model(quantized.data(), flags.output);
  if (flags.save_statistics)
    ptq::write_statistics(*flags.save_statistics, statistics, original.data());
  if (flags.report) save_text(page, *flags.report);
  append(report, written_report(flags.output, bytes, watch));
  append(report, gpu_memory_report(*forward));
  report.json.update({{"scheme", plan.name},
                      {"method", plan.recipe.method()},
                      {"calibration_windows", options.windows.size()}});
  return report;
}

}  // namespace ingot::cli
