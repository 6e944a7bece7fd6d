#include <algorithm>
#include <iostream>
#include <ranges>
#include <utility>

#include "core/cluster/exchange.h"
#include "core/io/file.h"
#include "ptq/quantize_model.h"
#include "ptq/recipe.h"
#include "qat/checkpoint.h"
#include "qat/new_tokens.h"
#include "qat/prepare.h"
#include "qat/trainer.h"
#include "runtime/model/model_file.h"
#include "tools/cli/commands.h"
#include "tools/cli/inputs.h"
#include "tools/cli/interrupt.h"
#include "tools/cli/job.h"
#include "tools/cli/machine.h"
#include "tools/cli/outputs.h"
#include "tools/cli/progress_bar.h"
#include "tools/cli/qat_checkpoints.h"
#include "tools/cli/qat_data.h"
#include "tools/cli/qat_loop.h"
#include "tools/cli/qat_room.h"
#include "tools/cli/qat_settings.h"
#include "tools/cli/qat_start.h"
#include "tools/cli/qat_summary.h"
#include "tools/cli/recipe_flags.h"
#include "tools/cli/report_text.h"

namespace ingot::cli {
namespace {

// With the run's settings brought up to date. It sets `raises_rates` if they have a higher rate
// than it had.
qat::Checkpoint resumed(const QatFlags& flags, const runtime::Model& original,
                        const std::optional<runtime::ModelData>& start, bool& raises_rates) {
  qat::Checkpoint saved = qat::read_checkpoint(flags.checkpoint.value_or(""));
  // The hash in a checkpoint of format version 1 does not cover the spec.
  require(have_same_spec(saved.model.info().spec, original.spec()),
          "cannot resume: the checkpoint comes from another model");
  const qat::Run earlier = saved.state.run();
  const qat::Run& run = *saved.state.mutable_run() = resumed_run(flags, original, start, earlier);
  raises_rates = run.learning_rate() > earlier.learning_rate() ||
                 run.scale_learning_rate() > earlier.scale_learning_rate() ||
                 run.code_learning_rate() > earlier.code_learning_rate();
  return saved;
}

qat::Checkpoint begun(const qat::Run& run, const runtime::Model& original,
                      std::optional<runtime::ModelData> start, StartMaker& maker,
                      ThreadPool& threads) {
  if (!qat::needs_start(run)) return {qat::prepared_for(run, original.data(), std::nullopt)};
  if (!start) start = maker.by_method();
  qat::widen_grids_of(run.new_tokens(), *start, threads);
  return {qat::prepared_for(run, qat::latents_of(*start), start)};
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

struct Trained {
  std::optional<runtime::Model> result;  // Only in rank 0, as is all the rest.
  int64_t bytes = 0;                     // Of the output.
  std::optional<runtime::Model> start;   // Unless that was plain rounding.
  qat::TrainerState state;
  std::string checkpoint_failure;
};

// Takes the model, so that its gigabytes are free before the closing table.
Trained train_and_save(const QatFlags& flags, const TrainingInputs& inputs,
                       qat::Checkpoint&& taken) {
  qat::Checkpoint current = std::move(taken);
  const qat::Run& run = current.state.run();
  Trained trained;
  trained.checkpoint_failure = train(flags, inputs, current, [&] {
    if (inputs.ranks->rank() != 0) return;
    current.state.set_steps_done(run.steps());
    trained.result = qat::result_of(current, inputs.backend->forward().threads());
    trained.bytes = save_model(trained.result->data(), flags.output);
  });
  trained.state = current.state;
  if (const auto& start = current.model.start();
      trained.result && start && (run.given_start() != 0 || run.recipe().method() != "rtn"))
    trained.start.emplace(*start);
  return trained;
}

Report training_report(const std::string& scheme, const qat::TrainerState& state,
                       const RunData& data) {
  const qat::Run& run = state.run();
  const qat::Metrics& last = *state.history().rbegin();
  const double speed = static_cast<double>(last.tokens()) / last.seconds();
  Report report = {{{"scheme", scheme},
                    {"method", run.recipe().method()},
                    {"steps", run.steps()},
                    {"learning_rate", run.learning_rate()},
                    {"tokens_per_s", speed},
                    {"final_loss", last.loss()}},
                   format("Trained {} steps at {:.0f} tokens/s; the last loss was {:.4f}.\n\n",
                          run.steps(), speed, last.loss())};
  if (run.epochs() > 0) report.json["epochs"] = run.epochs();
  if (data.training) {
    const ptq::Dataset::Summary& summary = data.training->summary();
    report.json.update({{"records", summary.records},
                        {"answer_tokens", summary.answers},
                        {"data_tokens", summary.tokens}});
  }
  return report;
}

// Returns the locks on the checkpoint's folder.
std::vector<Descriptor> claim_files(const CommonFlags& common, const QatFlags& flags) {
  if (flags.checkpoint && !flags.resume)
    make_checkpoint_folder(*flags.checkpoint, common.model, flags.output);
  std::vector<Descriptor> locks;
  if (flags.checkpoint) locks = own_checkpoint_folder(*flags.checkpoint);
  check_outputs({flags.output, flags.log, flags.report},
                {flags.data, flags.eval_data, flags.recipe.file, flags.checkpoint, flags.start});
  if (flags.checkpoint && !flags.resume)
    check_outputs({flags.log, flags.report, qat::checkpoint_file(*flags.checkpoint).string()}, {});
  return locks;
}

qat::Circumstances circumstances_of(const CommonFlags& common, const QatFlags& flags,
                                    const RunData& data, TrainingBackend& backend) {
  int64_t longest = 0;
  for (const std::optional<ptq::Dataset>* file : {&data.training, &data.test})
    longest = std::max(longest, *file ? (*file)->summary().longest_piece : 0);
  return {.longest_sequence = longest,
          .recomputes = flags.recompute,
          .keeps_bf16 = flags.precision != DType::kF32,
          .is_on_gpu = common.on_gpu(),
          .threads = backend.forward().threads().size(),
          .ranks = common.job->ranks().size()};
}

// Rank 0's, since some of it follows from a clock, a timing or the last bits of a score.
qat::Run agreed_run(Communicator& ranks, const qat::Run& own) {
  qat::Run first;
  require(first.ParseFromString(gather_bytes(ranks, own.SerializeAsString()).front()) &&
              first.model() == own.model() && first.given_start() == own.given_start(),
          "its model or its --start is not the one that rank 0 has read");
  return first;
}

void announce(const QatFlags& flags, const std::string& scheme, const qat::Checkpoint& current,
              const runtime::Model& original, bool has_records, int ranks) {
  const qat::Run& run = current.state.run();
  std::string length = flags.minutes ? "steps" : format("{} steps", run.steps());
  if (run.epochs() > 0) length = format("{:g} epochs, in {}", run.epochs(), length);
  std::cerr << format(
      "Training {} from {} with {} on {}: {} of {} x {} tokens, learning rate {:.2g}.\n", scheme,
      flags.start.value_or(run.recipe().method()),
      run.loss() == "kl" ? "distillation" : "cross-entropy",
      flags.data.value_or("the model's own text"), length, run.accumulate() * run.batch(),
      run.context(), run.learning_rate());
  if (!run.new_tokens().empty()) {
    std::cerr << "These tokens are new to the model, so their rows train apart:";
    constexpr int kMostShown = 12;
    for (const int32_t token : run.new_tokens() | std::views::take(kMostShown))
      std::cerr << " " << printable(original.tokenizer().decode({&token, 1}));
    if (run.new_tokens_size() > kMostShown)
      std::cerr << format(" and {} more", run.new_tokens_size() - kMostShown);
    std::cerr << "\n";
  }
  if (current.model.start() && run.train() == "all" && run.code_learning_rate() > 0)
    std::cerr << format("Quantized weights take {:.2g} of a grid step instead.\n",
                        run.code_learning_rate());
  if (const int64_t sequences = run.accumulate() * run.batch();
      !has_records && sequences % ranks != 0) {
    std::cerr << format(
        "A step's {} sequences do not divide among {} ranks, so some will wait. "
        "--batch counts those of all the ranks together.\n",
        sequences, ranks);
  }
}

}  // namespace

Report run_qat(const CommonFlags& common, const QatFlags& flags) {
  // What can be refused without the model is refused before its download.
  checked_recipe(flags.recipe, ptq::resolved);
  Job& job = *common.job;
  const auto locks = job.is_first() ? claim_files(common, flags) : std::vector<Descriptor>();
  std::shared_ptr<TrainingBackend> backend = make_gradient_backend(common, flags.precision);
  const std::filesystem::path source = locate_model(common.model, job);

  const Stopwatch watch;
  const runtime::Model original = load_float_model(source);
  qat::check_trainable(original.spec());
  if (job.is_first()) check_outputs({flags.output, flags.log, flags.report}, {source});
  const auto start = flags.start ? std::optional(read_start(*flags.start, original)) : std::nullopt;
  bool raises_rates = false;
  std::optional<qat::Checkpoint> saved =
      flags.resume ? std::optional(resumed(flags, original, start, raises_rates)) : std::nullopt;
  if (saved && !saved->state.run().precision().empty() && !common.on_gpu())
    backend = make_gradient_backend(common, dtype_named(saved->state.run().precision()));
  const std::shared_ptr<Backend> forward = forward_of(backend);
  const Mesh& mesh = job.mesh(common, forward);
  qat::Run run =
      agreed_run(*mesh.all, saved ? saved->state.run() : new_run(flags, original, start));
  const int64_t steps_done = saved ? saved->optimizer.steps : 0;
  require(as_first_rank(*mesh.all, steps_done) == steps_done,
          "its checkpoint is at step {}, unlike rank 0's; all ranks must share that folder",
          steps_done);
  const std::optional<runtime::ModelData>& known = saved ? saved->model.start() : start;
  const RunData data = read_run_data(flags, original, known, run);
  require(as_first_rank(*mesh.all, run.data()) == run.data(),
          "its --data is not what rank 0 has read");
  settle_run(flags, original, start, data.training, backend, run);
  run = agreed_run(*mesh.all, run);
  require(run.steps() >= steps_done, "cannot resume with {}: the checkpoint has done {}",
          run.epochs() > 0
              ? format("--epochs {:g}, which are {} steps on this data", run.epochs(), run.steps())
              : format("--steps {}", run.steps()),
          steps_done);
  const std::string scheme = ptq::plan_of(run.recipe(), original.spec()).name;
  const int64_t estimate = check_memory(flags, original.data(), run,
                                        circumstances_of(common, flags, data, *backend), job);
  qat::Teacher teacher(original, forward,
                       {.predicts_in_fixed_order = backend->product_type() == DType::kF32,
                        .chat_opening = chat_opening(run, data, original)});
  StartMaker maker(original, run, data.training, teacher, *backend, mesh);
  if (const runtime::ModelData like_output = known ? *known : maker.rounded(); job.is_first())
    check_results_writable(flags, run, like_output, mesh.all->size());
  const HeldOut held_out = held_out_of(flags, run, data, teacher, mesh.all);

  qat::Checkpoint current =
      saved ? std::move(*saved) : begun(run, original, start, maker, forward->threads());
  const std::optional<ptq::TaughtChat> chat = taught_chat(run, data);
  if (chat) current.model.adopt(chat->settings);
  if (run.learning_rate() == 0)
    run.set_learning_rate(qat::default_learning_rate(current.model, run.loss() == "kl"));
  *current.state.mutable_run() = run;
  announce(flags, scheme, current, original, data.training && data.training->summary().records > 0,
           mesh.all->size());
  const Trained trained = train_and_save(flags,
                                         {batches_of(run, data, teacher, mesh.all), held_out,
                                          teacher, backend, watch, mesh.all, raises_rates},
                                         std::move(current));

  Report report = job.is_first() ? training_report(scheme, trained.state, data) : Report();
  if (!trained.checkpoint_failure.empty()) {
    report.failure = format("{} is written, but not the final checkpoint: {}", flags.output,
                            trained.checkpoint_failure);
  }
  const auto score = [&] {
    // Calibrating it takes every rank.
    const auto rounded =
        held_out.test.passages.count == 0 ? std::nullopt : std::optional(maker.rounded());
    if (!trained.result) return;
    report::TrainingReport page = {.model = common.model, .scheme = scheme};
    if (rounded)
      page.comparison = compare_models(
          {original, runtime::Model(*rounded), trained.start, *trained.result, trained.bytes},
          held_out, run, backend);
    append(report, comparison_table(page.comparison));
    append(report, sample_text(*trained.result, forward));
    if (flags.report)
      write_optional(report, flags.output,
                     [&] { save_text(training_page(page, trained.state), *flags.report); });
  };
  with_subject(format("{} is written, but scoring it stopped", flags.output), score);
  if (!job.is_first()) return {};
  report.text += "\n";
  if (chat && chat->system && run.loss() == "ce") {
    report.text += format("Every chat had this system message, so give it to the model too: {}\n",
                          printable(*chat->system));
  }
  append(report, written_report(flags.output, trained.bytes, watch));
  append(report, gpu_memory_report(*forward));
  report.json["estimated_memory_bytes"] = estimate;
  return report;
}

}  // namespace ingot::cli
