#include "qat/job/run.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/cluster/exchange.h"
#include "core/io/file.h"
#include "core/io/watched_files.h"
#include "core/standard_floats.h"
#include "core/stopwatch.h"
#include "ptq/job/budget.h"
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
#include "qat/job/loop.h"
#include "qat/job/metrics_log.h"
#include "qat/job/request.h"
#include "qat/job/room.h"
#include "qat/job/saved_run.h"
#include "qat/job/settings.h"
#include "qat/job/start.h"
#include "qat/job/verdict.h"
#include "qat/new_tokens.h"
#include "qat/trainer.h"
#include "runtime/model/model_file.h"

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

struct Outcome {
  std::optional<runtime::Model> result;  // Only in rank 0, as is all the rest.
  int64_t bytes = 0;                     // Of the output.
  std::optional<runtime::Model> start;   // Unless that was plain rounding.
  TrainerState state;
  std::string checkpoint_failure;
};

// Takes the model, so that its gigabytes are free before the closing table.
Outcome train_and_save(const Request& request, const TrainingInputs& inputs, Checkpoint&& taken) {
  Checkpoint current = std::move(taken);
  const Run& run = current.state.run();
  Outcome trained;
  trained.checkpoint_failure = train(request, inputs, current, [&] {
    if (inputs.ranks->rank() != 0) return;
    current.state.set_steps_done(run.steps());
    ThreadPool& threads = inputs.backend->forward().threads();
    trained.result = result_of(current, threads);
    if (const auto& start = current.model.start();
        start && loss_of(run) == Loss::kKl && inputs.held_out.test.passages.count > 0 &&
        is_further_than(runtime::Model(*start), *trained.result, inputs.teacher.model(),
                        inputs.held_out, inputs.backend)) {
      current.state.set_ships_start(true);
      trained.result = result_of(current, threads);
    }
    trained.bytes =
        ptq::save_model(inputs.job, trained.result->data(), request.output, /*took_long=*/true);
  });
  trained.state = current.state;
  if (const auto& start = current.model.start();
      trained.result && start && (run.given_start() != 0 || run.recipe().method() != "rtn"))
    trained.start.emplace(*start);
  return trained;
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

Circumstances circumstances_of(const Request& request, const ptq::Job& job, const Run& run,
                               const RunData& data, TrainingBackend& backend) {
  int64_t longest = 0;
  for (const std::optional<ptq::Dataset>* file : {&data.training, &data.test})
    longest = std::max(longest, *file ? (*file)->summary().longest_piece : 0);
  return {.longest_sequence = longest,
          .recomputes = request.recompute,
          .keeps_bf16 = request.precision != DType::kF32,
          .multiplies_bytes =
              backend.product_type() != DType::kF32 && run.precision() != name_of(DType::kBf16),
          .is_on_gpu = job.machine().on_gpu,
          .threads = backend.forward().threads().size(),
          .ranks = job.machine().ranks->size()};
}

// Rank 0's, since some of it follows from a clock, a timing or the last bits of a score.
Run agreed_run(Communicator& ranks, const Run& own) {
  Run first;
  require(first.ParseFromString(gather_bytes(ranks, own.SerializeAsString()).front()) &&
              first.model() == own.model() && first.given_start() == own.given_start(),
          "its model or its --start is not the one that rank 0 has read");
  return first;
}

// At most what the taught templates add to the file. Its manifest is JSON in a JSON string.
int64_t added_bytes(const std::optional<ptq::TaughtChat>& chat) {
  if (!chat) return 0;
  const runtime::ChatSettings& settings = chat->settings;
  const Json texts = {settings.chat_template, settings.named_chat_templates,
                      settings.special_tokens};
  return 2 * std::ssize(texts.dump(-1, ' ', false, Json::error_handler_t::replace));
}

struct ClosingInputs {
  const runtime::Model& original;
  const Run& run;
  const HeldOut& held_out;
  const std::optional<ptq::Mix>& mix;
  StartMaker& maker;
  std::shared_ptr<TrainingBackend> backend;
  ptq::Job& job;
};

// What follows the output: the recipe, the closing table and the report.
void conclude(const Request& request, const ClosingInputs& inputs, const Outcome& trained,
              Result& result) {
  const auto& [original, run, held_out, mix, maker, backend, job] = inputs;
  if (!trained.checkpoint_failure.empty()) {
    result.failure = format("{} is written, but not the final checkpoint: {}", request.output,
                            trained.checkpoint_failure);
  }
  if (request.save_recipe && job.is_first()) {
    ptq::write_optional(result.failure, request.output, [&] {
      ptq::save_text(job, ptq::to_text(run.recipe()), *request.save_recipe);
    });
  }
  const auto score = [&] {
    // Calibrating it takes every rank.
    const auto rounded =
        held_out.test.passages.count == 0 ? std::nullopt : std::optional(maker.rounded());
    if (!trained.result) return;
    if (rounded)
      result.comparison = compare_models(
          {original, runtime::Model(*rounded), trained.start, *trained.result, trained.bytes},
          held_out, run, backend, job);
    result.comparison.ships_start = trained.state.ships_start();
    result.sample = sample_text(*trained.result, forward_of(backend));
    if (!request.report) return;
    report::TrainingReport page = {
        .model = request.model, .scheme = result.scheme, .comparison = result.comparison};
    if (mix)
      page.mix = ptq::mix_figures(*mix, trained.result->data(),
                                  rounded ? result.comparison.models.back().kl : NAN);
    ptq::write_optional(result.failure, request.output, [&] {
      ptq::save_text(job, training_page(page, trained.state), *request.report);
    });
  };
  with_subject(format("{} is written, but scoring it stopped", request.output), score);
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
  const std::shared_ptr<Backend> forward = forward_of(backend);
  const Mesh& mesh = job.make_mesh(forward);
  Run run = agreed_run(*mesh.all,
                       request.resume ? saved.state().run() : new_run(request, original, start));
  check_ranks_agree(*mesh.all, saved);
  std::optional<runtime::ModelData> known = request.resume ? saved.start() : start;
  const RunData data = read_run_data(request, job, original, known, run);
  require(as_first_rank(*mesh.all, run.data()) == run.data(),
          "its --data is not what rank 0 has read");
  if (run.steps() == 0) {
    require(!request.new_data, "--new-data needs --steps, since this run has none to read it in");
    // The time is for more steps, as it is after any other run.
    if (request.minutes && saved.blocks && saved.state().blocks_done() == original.spec().layers())
      run.set_steps(1);
  }
  settle_run(request, original, start, data.training, backend, mesh.all->size(), run);
  run = agreed_run(*mesh.all, run);
  require(run.steps() >= saved.steps_done(), "cannot resume with {}: the checkpoint has done {}",
          run.epochs() > 0
              ? format("--epochs {:g}, which are {} steps on this data", run.epochs(), run.steps())
              : format("--steps {}", run.steps()),
          saved.steps_done());
  const std::optional<ptq::TaughtChat> chat = taught_chat(run, data);
  const ptq::OutputFile file = {ptq::names_gguf(request.output), added_bytes(chat), true};
  // A checkpoint keeps its mix, whatever the output is now.
  if (request.resume)
    ptq::check_within_budget(original.data(), ptq::plan_of(run.recipe(), original.spec()), file);
  const auto search = request.resume
                          ? std::nullopt
                          : ptq::mix_search_for(original.data(), run.recipe(), file,
                                                !start && ptq::leaves_grids_open(request.recipe));
  if (search) *run.mutable_recipe() = search->rough_recipe();
  const ptq::Plan plan = ptq::plan_of(run.recipe(), original.spec());
  const std::string scheme = known && !known->info.scheme.empty() ? known->info.scheme : plan.name;
  Circumstances circumstances = circumstances_of(request, job, run, data, *backend);
  circumstances.chooses_mix = search.has_value();
  const int64_t estimate = fit_into_memory(request, original.data(), run, circumstances, job);
  Teacher teacher(original, forward,
                  {.predicts_in_fixed_order = backend->product_type() == DType::kF32,
                   .chat_opening = chat_opening(run, data, original)});
  CalibrationText text(run, data.training, teacher, *mesh.all, job);
  StartMaker maker(original, run, text, *backend, job,
                   {.memory_budget = ptq::bytes_of_mebibytes(request.memory_budget_mib),
                    .mesh = mesh,
                    .recomputes_blocks = circumstances.recomputes});
  // Even rounding may calibrate, so what the weights alone rule out is refused before that.
  if (!known && job.is_first() && (plan.needs_statistics() || search))
    check_results_writable(request, job, run, maker.rounded_weights(), mesh.all->size());
  const auto mix = search ? std::optional(maker.best_mix(*search)) : std::nullopt;
  if (mix) *run.mutable_recipe() = mix->recipe;
  if (const runtime::ModelData like_output = known ? *known : maker.rounded(); job.is_first())
    check_results_writable(request, job, run, like_output, mesh.all->size());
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
    return train_and_save(request,
                          {batches_of(job, run, data, of_steps, mesh.all), held_out, of_steps,
                           backend, watch, mesh.all, job, checkpoints, circumstances.recomputes},
                          std::move(current));
  };
  const Outcome trained = run.steps() == 0 && saved.blocks
                              ? save_distilled(request, *saved.blocks, job, checkpoints)
                              : take_steps();

  Result result = {.model = trained.result,
                   .bytes = trained.bytes,
                   .scheme = scheme,
                   .state = trained.state,
                   .estimated_memory_bytes = estimate};
  if (data.training) result.data = data.training->summary();
  if (chat) result.system = chat->system;
  conclude(request, {original, run, held_out, mix, maker, backend, job}, trained, result);
  result.seconds = watch.seconds();
  return job.is_first() ? result : Result();
}

Result run(const Request& request) {
  ptq::Job job;
  return run(request, job);
}

}  // namespace ingot::qat
