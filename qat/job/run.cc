#include "qat/job/run.h"

#include <algorithm>

#include <utility>

#include "core/cluster/exchange.h"
#include "core/io/file.h"
#include "core/io/watched_files.h"
#include "core/standard_floats.h"
#include "core/stopwatch.h"

#include "ptq/job/inputs.h"
#include "ptq/job/outputs.h"
#include "ptq/job/recipe_choice.h"
#include "ptq/quantize_model.h"
#include "ptq/recipe.h"
#include "qat/checkpoint.h"
#include "qat/job/announcements.h"
#include "qat/job/block_stage.h"
#include "qat/job/checkpointer.h"
#include "qat/job/data.h"
#include "qat/job/encoder_run.h"
#include "qat/job/grids.h"
#include "qat/job/metrics_log.h"
#include "qat/job/outcome.h"
#include "qat/job/request.h"
#include "qat/job/room.h"
#include "qat/job/saved_run.h"
#include "qat/job/settings.h"
#include "qat/job/start.h"
#include "qat/job/token_objective.h"
#include "qat/job/verdict.h"
#include "qat/new_tokens.h"
#include "qat/rates.h"

#include "runtime/model/sentence_modules.h"

namespace ingot::qat {
namespace {

// `earlier` has the state of any blocks that were distilled, and their result.
Checkpoint begun(const Run& run, const runtime::Model& original,
                 std::optional<runtime::ModelData> start,
                 const std::optional<BlockCheckpoint>& earlier, StartMaker& maker,
                 ThreadPool& threads) {
  if (!needs_start(run)) return {prepared_for(run, original.data(), std::nullopt)};
  if (earlier) start = earlier->student;
  if (!start) start = maker.by_method();
  widen_grids_of(run.new_tokens(), *start, threads);
  return {prepared_for(run, *start, start), {}, earlier ? earlier->state : TrainerState()};
}

void make_checkpoint_folder(const std::string& folder, const std::string& model,
                            const std::string& output) {
  const auto resolved = [](const std::filesystem::path& path) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path) / "x").parent_path();
  };
  require(resolved(folder) != resolved(model) && resolved(folder) != resolved(output) &&
              resolved(checkpoint_file(folder)) != resolved(output),
          "--checkpoint {} must be a folder of its own, apart from the model and the output",
          folder);
  make_folder(folder);
}

// For a run without steps. Its checkpoint is no larger than the output, so that comes first, and
// holds the result if the output cannot be written.
Outcome save_distilled(const Request& request, const BlockCheckpoint& distilled, ptq::Job& job,
                       Checkpointer& checkpoints) {
  const auto keep_the_result = job.defer_exit();
  Outcome outcome = {.state = distilled.state};
  if (checkpoints.is_wanted()) outcome.checkpoint_failure = checkpoints.save_finished();
  if (!job.is_first()) return outcome;
  outcome.result = result_of(distilled);
  outcome.bytes = ptq::save_model(job, outcome.result->data(), request.output, /*took_long=*/true);
  TrainerState only_step_zero;
  only_step_zero.add_history();
  MetricsLog(request.log, job).catch_up(only_step_zero);
  return outcome;
}

// Fails if one of the files that the run writes is one of these, or another that it writes.
void check_outputs(const Request& request, const ptq::Job& job, const std::string& main_output,
                   const std::vector<std::optional<std::string>>& inputs) {
  ptq::check_outputs(job, {main_output, request.log, request.report, request.save_recipe}, inputs);
}

// Returns the locks on the checkpoint's folder.
std::vector<Descriptor> claim_files(const Request& request, const ptq::Job& job) {
  if (request.checkpoint && !request.resume)
    make_checkpoint_folder(*request.checkpoint, request.model, request.output);
  std::vector<Descriptor> locks;
  if (request.checkpoint) locks = own_checkpoint_folder(*request.checkpoint);
  check_outputs(
      request, job, request.output,
      {request.data, request.eval_data, request.recipe.file, request.checkpoint, request.start});
  if (request.checkpoint && !request.resume)
    check_outputs(request, job, checkpoint_file(*request.checkpoint), {});
  return locks;
}

// At most what the taught templates add to the file. Its manifest is JSON in a JSON string.
int64_t added_bytes(const std::optional<ptq::TaughtChat>& chat) {
  if (!chat) return 0;
  const runtime::ChatSettings& settings = chat->settings;
  const Json texts = {settings.chat_template, settings.named_chat_templates,
                      settings.special_tokens};
  return 2 * std::ssize(texts.dump(-1, ' ', false, Json::error_handler_t::replace));
}

int64_t longest_piece(const RunData& data) {
  int64_t longest = 0;
  for (const std::optional<ptq::Dataset>* file : {&data.training, &data.test})
    longest = std::max(longest, *file ? (*file)->summary().longest_piece : 0);
  return longest;
}

Result run_language_model(const OpenedRun& opened) {
  const auto& [request, job, watch, original, is_bare, start, saved, run, backend, mesh] = opened;
  const std::shared_ptr<Backend> forward = forward_of(backend);
  std::optional<runtime::ModelData> known = request.resume ? saved.start() : start;
  const RunData data = read_run_data(request, job, original, known, run);

  if (run.steps() == 0) {
    require(!request.new_data, "--new-data needs --steps, since this run has none to read it in");
    // The time is for more steps, as it is after any other run.
    if (request.minutes && saved.blocks && saved.state().blocks_done() == original.spec().layers())
      run.set_steps(1);
  }
  settle_run(request, original, start, data.training, backend, mesh.all->size(), run);
  run = agreed_run(*mesh.all, run);
  check_steps_left(run, saved);
  const std::optional<ptq::TaughtChat> chat = taught_chat(run, data);
  const auto search =
      search_for_mix(request, original.data(), !start && ptq::leaves_grids_open(request.recipe),
                     added_bytes(chat), run);
  const ptq::Plan plan = ptq::plan_of(run.recipe(), original.spec());
  const std::string scheme = known && !known->info.scheme.empty() ? known->info.scheme : plan.name;
  Circumstances circumstances = circumstances_of(request, job, run, longest_piece(data), *backend);
  circumstances.chooses_mix = search.has_value();
  const int64_t estimate = fit_into_memory(request, original.data(), run, circumstances, job);
  Teacher teacher(original, forward,
                  {.predicts_in_fixed_order = backend->product_type() == DType::kF32,
                   .chat_opening = chat_opening(run, data, original)});
  CalibrationText text(run, data.training, teacher, *mesh.all, job);
  const auto fill_calibration = [&](ptq::QuantizeOptions& options) {
    options.windows = text.windows(gradient_windows(run));
    if (data.training && (data.training->summary().records > 0 || run.distils_blocks()))
      options.tokens_at_once = ptq::kCalibrationWindowLength;
  };
  StartMaker maker(original, run, fill_calibration, *backend, job,
                   {.memory_budget = ptq::bytes_of_mebibytes(request.memory_budget_mib),
                    .mesh = mesh,
                    .recomputes_blocks = circumstances.recomputes});
  const std::optional<ptq::Mix> mix = settle_grids(request, job, search, known, maker, run);
  const HeldOut held_out = held_out_of(request, job, run, data, teacher, mesh.all);

  known.reset();

  Checkpointer checkpoints(request, job, *mesh.all, saved.steps_done(), saved.raises_rates);
  if (run.distils_blocks() && !saved.steps) {
    const BlockInputs inputs = {original.data(), *backend, mesh, held_out, watch, job, checkpoints};
    if (!saved.blocks)
      saved.blocks = begin_blocks(request, inputs, maker.before_blocks(), text, run);
    *saved.blocks->state.mutable_run() = run;
    announce_blocks(request, job, scheme, *saved.blocks);
    distil_blocks(request, inputs, *saved.blocks);
  }
  const auto take_steps = [&] {
    Checkpoint current = saved.steps ? std::move(*saved.steps)
                                     : begun(run, original, start, std::exchange(saved.blocks, {}),
                                             maker, forward->threads());
    Teacher of_steps = run.chose_stages() ? teacher.quicker() : teacher;
    if (chat) current.model.adopt(chat->settings);
    if (run.learning_rate() == 0)
      run.set_learning_rate(default_learning_rate(current.model, loss_of(run) == Loss::kKl));
    *current.state.mutable_run() = run;
    announce_steps(request, job, scheme, current, original,
                   data.training && data.training->summary().records > 0);
    const TokenSources sources = {batches_of(job, run, data, of_steps, mesh.all),
                                  held_out,
                                  of_steps,
                                  backend,
                                  job,
                                  *mesh.all};
    return train_and_save(request,
                          {token_objective(run, sources), backend, watch, mesh.all, job,
                           checkpoints, circumstances.recomputes},
                          std::move(current));
  };
  const Outcome trained = run.steps() == 0 && saved.blocks
                              ? save_distilled(request, *saved.blocks, job, checkpoints)
                              : take_steps();

  Result result = conclude(request, trained, scheme, mix, job, [&](Result& scored) {
    // Calibrating it takes every rank.
    const auto rounded =
        held_out.test.passages.count == 0 ? std::nullopt : std::optional(maker.rounded());
    if (!trained.result) return;
    if (rounded)
      scored.comparison = compare_models(
          {original, runtime::Model(*rounded), trained.start, *trained.result, trained.bytes},
          held_out, run, backend, job);
    scored.sample = sample_text(*trained.result, forward);
  });
  result.estimated_memory_bytes = estimate;
  if (data.training) result.data = data.training->summary();
  if (chat) result.system = chat->system;
  return result;
}

}  // namespace

Result run(const Request& request, ptq::Job& job) {
  const StandardFloats mode;
  const WatchMappedFiles inputs;
  // What can be refused without the model is refused before its download.
  request.check();
  checked_recipe(request.recipe, ptq::resolved);
  require(job.machine().pipeline_parallel == 1 && job.machine().tensor_parallel == 1,
          "training shares out the data, and cannot split the model");
  const auto locks = job.is_first() ? claim_files(request, job) : std::vector<Descriptor>();
  std::shared_ptr<TrainingBackend> backend = job.make_gradient_backend(request.precision);
  const std::filesystem::path source = ptq::locate_model(request.model, job);

  const Stopwatch watch;
  const runtime::Model original = ptq::read_float_model(source, job);
  ptq::check_trainable(original.spec());
  if (job.is_first()) check_outputs(request, job, request.output, {source});
  const auto start =
      request.start ? std::optional(read_start(*request.start, original, job)) : std::nullopt;
  SavedRun saved = request.resume ? read_saved_run(request, original, start) : SavedRun();
  if (request.resume && !saved.state().run().precision().empty() && !job.machine().on_gpu)
    backend = job.make_gradient_backend(dtype_named(saved.state().run().precision()));
  const Mesh& mesh = job.make_mesh(forward_of(backend));
  Run run = agreed_run(*mesh.all,
                       request.resume ? saved.state().run() : new_run(request, original, start));
  check_ranks_agree(*mesh.all, saved);
  const bool is_bare = original.spec().task() == runtime::Task::kEmbed &&
                       std::filesystem::is_directory(source) &&
                       !is_present(source / runtime::kModulesFile);
  const OpenedRun opened = {request, job,   watch, original, is_bare,
                            start,   saved, run,   backend,  mesh};
  Result result = original.spec().encoder ? run_encoder(opened) : run_language_model(opened);
  result.seconds = watch.seconds();
  return job.is_first() ? result : Result();
}

Result run(const Request& request) {
  ptq::Job job;
  return run(request, job);
}

}  // namespace ingot::qat
