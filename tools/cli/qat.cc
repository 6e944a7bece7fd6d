#include <algorithm>
#include <iostream>
#include <utility>

#include "core/io/file.h"
#include "ptq/quantize_model.h"
#include "qat/checkpoint.h"
#include "qat/packing.h"
#include "qat/prepare.h"
#include "qat/trainer.h"
#include "runtime/model/model_file.h"
#include "tools/cli/commands.h"
#include "tools/cli/inputs.h"
#include "tools/cli/interrupt.h"
#include "tools/cli/machine.h"
#include "tools/cli/outputs.h"
#include "tools/cli/progress_bar.h"
#include "tools/cli/qat_data.h"
#include "tools/cli/qat_settings.h"
#include "tools/cli/qat_start.h"
#include "tools/cli/qat_summary.h"

namespace ingot::cli {
namespace {

// With the run's settings brought up to date.
qat::Checkpoint resumed(const QatFlags& flags, const runtime::Model& original) {
  qat::Checkpoint saved = qat::read_checkpoint(flags.checkpoint.value());
  const qat::Run run = resolve_run(flags, original, &saved.state.run());
  require(run.steps() >= saved.optimizer.steps,
          "cannot resume with --steps {}: the checkpoint has done {}", run.steps(),
          saved.optimizer.steps);
  *saved.state.mutable_run() = run;
  return saved;
}

qat::LanguageModel new_model(const qat::Run& run, const runtime::Model& original,
                             const runtime::ModelData& rounded, StartMaker& maker) {
  if (!qat::needs_start(run)) return qat::prepared_for(run, original.data(), std::nullopt);
  const runtime::ModelData start = run.recipe().method() == "rtn" ? rounded : maker.by_method();
  return qat::prepared_for(run, qat::latents_of(start), start);
}

void make_checkpoint_folder(const std::string& folder, const std::string& model,
                            const std::string& output) {
  const auto resolved = [](const std::filesystem::path& path) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path) / "x").parent_path();
  };
  require(resolved(folder) != resolved(model) && resolved(folder) != resolved(output) &&
              resolved(qat::checkpoint_file(folder)) != resolved(output),
          "--checkpoint {} must be a folder of its own, apart from the model and the output",
          folder);
  make_folder(folder);
}

// Tries the output and the checkpoint together, since they may share a disk.
void check_room(const QatFlags& flags, const qat::Run& run, const runtime::ModelData& like_output) {
  const DeferInterrupts remove_the_trials;
  AtomicFile trial(flags.output);
  trial.occupy(runtime::model_file_size_bound(like_output));
  if (flags.checkpoint) qat::check_checkpoint_writable(*flags.checkpoint, run, like_output);
}

void save_checkpoint(const std::string& folder, qat::Checkpoint& current,
                     const qat::Trainer& trainer) {
  std::cerr << "Saving the checkpoint in " << folder << ".\n";
  // An interrupt waits for this, since the whole run's work hangs on it.
  ProgressBar bar("checkpoint");
  qat::write_checkpoint(folder, current.model, trainer.optimizer_state(), current.state,
                        [&](int64_t done, int64_t total) { bar.show(done, total); });
}

// Runs the remaining steps and writes the checkpoint. Returns tokens per second.
double train(const QatFlags& flags, qat::Checkpoint& current, qat::BatchSource batches,
             qat::Teacher& teacher, const std::shared_ptr<TrainingBackend>& backend) {
  const qat::Run& run = current.state.run();
  current.model.recompute_blocks(flags.recompute);
  qat::Trainer trainer(current.model, std::move(batches), backend,
                       {.steps = run.steps(),
                        .learning_rate = run.learning_rate(),
                        .teacher = run.loss() == "kl" ? &teacher : nullptr,
                        .resume_from = flags.resume ? &current.optimizer : nullptr,
                        .scale_learning_rate = run.scale_learning_rate()});
  current.optimizer = {};
  // Part of a new run must not replace the checkpoint of an earlier one.
  const bool replaces_another =
      flags.checkpoint && !flags.resume && qat::is_checkpoint(*flags.checkpoint);
  if (replaces_another) {
    std::cerr << format(
        "{} holds a checkpoint, which this run replaces if it finishes; until then Ctrl-C saves "
        "nothing. To go on from that one, add --resume.\n",
        flags.checkpoint.value_or(""));
  }
  const DeferInterrupts stop_between_steps;
  const Stopwatch watch;
  try {
    ProgressBar bar("training");
    bar.update(trainer.steps_done(), run.steps());
    while (trainer.steps_done() < run.steps()) {
      current.state.set_last_loss(trainer.step());
      bar.update(trainer.steps_done(), run.steps(),
                 format("step {}/{}  loss {:.4f}", trainer.steps_done(), run.steps(),
                        current.state.last_loss()));
    }
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kCancelled || !flags.checkpoint || trainer.tokens_done() == 0 ||
        replaces_another)
      throw;
    save_checkpoint(*flags.checkpoint, current, trainer);
    fail(ErrorCode::kCancelled, "interrupted after step {}; add --resume to go on from {}",
         trainer.steps_done(), *flags.checkpoint);
  }
  const double speed = static_cast<double>(trainer.tokens_done()) / watch.seconds();
  if (flags.checkpoint) save_checkpoint(*flags.checkpoint, current, trainer);
  return speed;
}

std::vector<qat::Passage> own_passages(qat::Teacher& teacher, const qat::Run& run) {
  if (run.eval_tokens() == 0) return {};
  const std::vector<int32_t> text = qat::held_out_teacher_text(
      teacher, {ceil_div(run.eval_tokens(), run.context()), run.context(), run.seed()},
      ProgressBar("held-out text").callback());
  return qat::passages_of(text, run.context());
}

}  // namespace

Report run_qat(const CommonFlags& common, const QatFlags& flags) {
  // What can be refused without the model is refused before its download.
  checked_recipe(flags.recipe, recipe_to_train);
  if (flags.checkpoint && !flags.resume)
    make_checkpoint_folder(*flags.checkpoint, common.model, flags.output);
  check_output(flags.output, {flags.data, flags.recipe.file, flags.checkpoint});
  const std::shared_ptr<TrainingBackend> backend = make_training_backend(common);
  const std::shared_ptr<Backend> forward(backend, &backend->forward());
  const std::filesystem::path source = locate_model(common.model);

  const Stopwatch watch;
  const runtime::Model original = load_float_model(source);
  std::optional<qat::Checkpoint> saved =
      flags.resume ? std::optional(resumed(flags, original)) : std::nullopt;
  qat::Run run = saved ? saved->state.run() : resolve_run(flags, original, nullptr);
  const std::string scheme = ptq::plan_of(run.recipe(), original.spec()).name;
  const std::optional<qat::Dataset> data = read_training_data(flags, original, run);
  check_output(flags.output, {source});
  qat::Teacher teacher(original, forward);
  StartMaker maker(original, run, data, teacher, *backend);
  const runtime::Model rounded(maker.rounded());
  check_room(flags, run, rounded.data());

  qat::Checkpoint current =
      saved ? std::move(*saved) : qat::Checkpoint{new_model(run, original, rounded.data(), maker)};
  if (run.learning_rate() == 0) run.set_learning_rate(qat::default_learning_rate(current.model));
  *current.state.mutable_run() = run;
  const qat::BatchOptions shape = {run.batch(), run.context(), run.seed()};
  std::cerr << format(
      "Training {} from {} with {} on {}: {} steps of {} x {} tokens, learning rate {:.2g}.\n",
      scheme, run.recipe().method(), run.loss() == "kl" ? "distillation" : "cross-entropy",
      flags.data.value_or("the model's own text"), run.steps(), run.batch(), run.context(),
      run.learning_rate());
  const double speed =
      train(flags, current,
            data ? qat::packed_batches(*data, run.batch(), run.seed())
                 : qat::teacher_batches(teacher, shape, [](auto...) { stop_if_interrupted(); }),
            teacher, backend);
  const int64_t bytes =
      save_model(qat::convert(current.model, forward->threads()).data(), flags.output);

  Report report = {{{"scheme", scheme},
                    {"method", run.recipe().method()},
                    {"steps", run.steps()},
                    {"learning_rate", run.learning_rate()},
                    {"tokens_per_s", speed},
                    {"final_loss", current.state.last_loss()}},
                   format("Trained at {:.0f} tokens/s; the last loss was {:.4f}.\n\n", speed,
                          current.state.last_loss())};
  with_subject(format("{} is written, but scoring it stopped", flags.output), [&] {
    const std::vector<qat::Passage> held_out = data ? data->held_out() : own_passages(teacher, run);
    const runtime::Model shipped = runtime::Model::open(flags.output);
    std::optional<runtime::Model> start;
    if (run.recipe().method() != "rtn") start.emplace(current.model.start().value());
    append(report, compare_models({original, rounded, start, shipped}, held_out,
                                  flags.data.value_or("the model's own text"), run, backend));
    append(report, sample_text(shipped, forward));
  });
  report.text += "\n";
  append(report, written_report(flags.output, bytes, watch));
  append(report, gpu_memory_report(*forward));
  return report;
}

}  // namespace ingot::cli
