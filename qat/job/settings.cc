#include "qat/job/settings.h"

#include <algorithm>
#include <cmath>

#include "ptq/data/pinned_template.h"
#include "ptq/job/recipe_choice.h"
#include "ptq/plan.h"
#include "ptq/recipe.h"
#include "qat/checkpoint.h"
#include "qat/job/schedule.h"
#include "qat/lora.h"
#include "qat/new_tokens.h"
#include "qat/record_batches.h"
#include "qat/trainer.h"
#include "runtime/model/identity.h"

namespace ingot::qat {
namespace {

// A start is calibrated on half as many tokens as training reads, within these. With fewer, GPTQ
// would fit its text's noise.
constexpr int64_t kFewestStartWindows = 4;
constexpr int64_t kMostStartWindows = 128;
// Learning data takes two passes by default; more of a small file, since Adam needs about this many
// steps whatever the data; and one of a large file.
constexpr double kFewestLearningSteps = 100;
constexpr double kMostDefaultEpochs = 20;
constexpr double kBatchesOfLargeData = 5000;

Run default_run(const runtime::ModelSpec& spec) {
  Run run;
  run.set_loss("kl");
  run.set_train("all");
  run.set_scale_learning_rate(kDefaultScaleLearningRate);
  run.set_accumulate(1);
  run.set_lora_rank(kDefaultLoraRank);
  run.set_steps(kDefaultSteps);
  run.set_batch(kDefaultBatch);
  run.set_context(std::min(kDefaultTrainingContext, spec.max_positions));
  run.set_eval_tokens(kDefaultEvalTokens);
  run.set_runs_own_template(true);
  run.set_template_time(ptq::local_time());
  if (!spec.encoder) return run;
  run.set_steps(kDefaultEncoderSteps);
  run.set_batch(kDefaultEncoderBatch);
  run.set_context(spec.encoder->max_tokens != 0 ? spec.encoder->max_tokens : spec.max_positions);
  run.set_eval_tokens(kDefaultEncoderEvalTokens);
  run.set_calibration_windows(ptq::kDefaultCalibrationWindows);
  return run;
}

std::string_view optimizer_name(const Run& run) {
  return name_in(kOptimizerNames, run.has_lean_moments() ? Optimizer::kLean : Optimizer::kAdamW);
}

void check_same_run(const Run& run, const Run& earlier) {
  const auto same = [](std::string_view flag, const auto& now, const auto& before) {
    require(now == before, "cannot resume with {} {}: the checkpoint has {}", flag, now, before);
  };
  same("--scheme", run.recipe().preset(), earlier.recipe().preset());
  same("--size", run.recipe().size(), earlier.recipe().size());
  same("--bits", run.recipe().bits(), earlier.recipe().bits());
  same("--group-size", run.recipe().group_size(), earlier.recipe().group_size());
  same("--method", run.recipe().method(), earlier.recipe().method());
  require(ptq::to_text(run.recipe()) == ptq::to_text(earlier.recipe()),
          "cannot resume with another recipe than the checkpoint's:\n{}",
          ptq::to_text(earlier.recipe()));
  same("--train", run.train(), earlier.train());
  same("--calib-size", run.calibration_windows(), earlier.calibration_windows());
  same("--lora-rank", run.lora_rank(), earlier.lora_rank());
  same("--quantize-after", run.quantize_after(), earlier.quantize_after());
  same("--accumulate", run.accumulate(), earlier.accumulate());
  same("--own-text", run.own_text(), earlier.own_text());
  same("--loss", run.loss(), earlier.loss());
  same("--batch", run.batch(), earlier.batch());
  same("--context", run.context(), earlier.context());
  same("--template-var", run.template_variables(), earlier.template_variables());
  same("--optimizer", optimizer_name(run), optimizer_name(earlier));
  same("--seed", run.seed(), earlier.seed());
  // It decides which part of the data is trained on.
  if (run.data() != 0 && !run.trains_on_all_data())
    same("--eval-tokens", run.eval_tokens(), earlier.eval_tokens());
}

// All but the recipe's.
void apply_request(const Request& request, const runtime::Model& model,
                   const std::optional<runtime::ModelData>& start, Run& run) {
  if (request.train) run.set_train(name_in(kTrainNames, *request.train));
  run.set_calibration_windows(request.calibration_windows.value_or(run.calibration_windows()));
  run.set_scale_learning_rate(request.scale_learning_rate.value_or(run.scale_learning_rate()));
  run.set_code_learning_rate(request.code_learning_rate.value_or(run.code_learning_rate()));
  if (request.loss) run.set_loss(name_in(kLossNames, *request.loss));
  run.set_steps(request.steps.value_or(run.steps()));
  run.set_batch(request.batch.value_or(run.batch()));
  run.set_context(request.context.value_or(run.context()));
  run.set_learning_rate(request.learning_rate.value_or(run.learning_rate()));
  run.set_seed(request.seed.value_or(run.seed()));
  run.set_eval_tokens(request.eval_tokens.value_or(run.eval_tokens()));
  run.set_chat_format(request.chat.format.value_or(run.chat_format()));
  if (!request.chat.variables.empty()) run.set_template_variables(request.chat.variables_json());
  run.set_text_column(request.text_column.value_or(run.text_column()));
  if (request.steps || request.minutes || request.epochs)
    run.set_epochs(request.epochs.value_or(0));
  run.set_accumulate(request.accumulate.value_or(run.accumulate()));
  run.set_quantize_after(request.quantize_after.value_or(run.quantize_after()));
  run.set_lora_rank(request.lora_rank.value_or(run.lora_rank()));
  run.set_own_text(request.own_text.value_or(run.own_text()));
  if (request.precision) run.set_precision(std::string(name_of(*request.precision)));
  if (request.optimizer) run.set_has_lean_moments(request.optimizer == Optimizer::kLean);
  run.set_model(model.identity());
  run.set_has_identities(true);
  if (start) run.set_given_start(runtime::identity_of(*start));
  require(run.context() <= model.spec().max_positions,
          "--context {} passes the model's limit of {} tokens", run.context(),
          model.spec().max_positions);
  require(!request.lora_rank || has_low_rank(train_of(run)),
          "--lora-rank needs --train lora or adapter");
  require(run.quantize_after() == 0 || train_of(run) != Train::kScales,
          "--quantize-after cannot go with --train scales, since a float step has none");
}

// Eight bits lose too little to repay it, and a preset's own other method stays.
bool gains_from_gptq(const ptq::Recipe& recipe) {
  if (recipe.method() != "rtn" || recipe.preset().empty()) return recipe.method() == "gptq";
  return Scheme::preset(recipe.preset()).has_few_bits();
}

// For data that has this many batches.
double default_epochs(const Run& run, int64_t count) {
  const auto batches = static_cast<double>(count);
  if (batches >= kBatchesOfLargeData) return 1;
  return std::clamp(
      std::ceil(kFewestLearningSteps * static_cast<double>(run.accumulate()) / batches), 2.0,
      kMostDefaultEpochs);
}

// The fewest steps that hold the `wanted` batches of the run's epochs, among those of its own text.
int64_t steps_of_epochs(const Run& run, int64_t wanted) {
  require(run.own_text() < 1, "with --own-text 1 the data is never read, so it has no epochs");

  auto all = static_cast<int64_t>(static_cast<double>(wanted - 1) / (1 - run.own_text()));
  while (all - count_of_second(all, run.own_text()) < wanted) ++all;
  return ceil_div(all, run.accumulate());
}

// Half as many tokens as training reads.
double start_windows(const Run& run) {
  return static_cast<double>(run.steps()) * tokens_per_step(run) / 2 /
         ptq::kCalibrationWindowLength;
}

// What follows from the length of a new run.
void settle_start(const Request& request, const std::optional<runtime::ModelData>& start,
                  Run& run) {
  require(run.quantize_after() == 0 || run.quantize_after() < run.steps(),
          "--quantize-after {} leaves none of the {} steps to QAT", run.quantize_after(),
          run.steps());
  run.set_keeps_grids(request.code_learning_rate || request.scale_learning_rate);
  if (!request.code_learning_rate && !request.learning_rate && loss_of(run) == Loss::kKl)
    run.set_code_learning_rate(default_code_learning_rate(run.steps()));

  if (run.calibration_windows() == 0) {
    run.set_calibration_windows(std::llround(
        std::clamp<double>(start_windows(run), kFewestStartWindows, kMostStartWindows)));
  }
  *run.mutable_recipe() = start_recipe(request, start, run);
}

}  // namespace

ptq::Recipe start_recipe(const Request& request, const std::optional<runtime::ModelData>& start,
                         const Run& run) {
  ptq::Recipe given =
      start ? ptq::parse_recipe(start->info.recipe)
            : checked_recipe(request.recipe, [](ptq::Recipe recipe) { return recipe; });
  if (start) {
    // A start's budget was for its own file. Its mix stays.
    given.clear_size();
    given.clear_bits();
  }
  ptq::Recipe recipe = ptq::resolved(given);
  // GPTQ fits the float model as it is, so it is wasted on a run that moves away from that model.
  const bool stays_near =
      loss_of(run) == Loss::kKl && train_of(run) != Train::kLora && run.quantize_after() == 0;
  const bool gptq_pays = stays_near && (run.chose_stages() || request.calibration_windows ||
                                        start_windows(run) >= kFewestStartWindows);
  // With the few bits of a mix, plain rounding loses more than training regains.
  const bool is_mixed = ptq::has_budget(given) || !given.mix().empty();
  if (given.method().empty() && gains_from_gptq(recipe))
    recipe.set_method(gptq_pays || is_mixed ? "gptq" : "rtn");
  return recipe;
}

Run new_run(const Request& request, const runtime::Model& model,
            const std::optional<runtime::ModelData>& start) {
  Run run = default_run(model.spec());
  apply_request(request, model, start, run);
  run.set_keeps_records_whole(!request.context);
  run.set_trains_on_all_data(request.eval_data.has_value());
  if (model.spec().encoder || loss_of(run) != Loss::kKl || start || asks_for_steps(request) ||
      request.recipe.method)
    return run;
  if (const ptq::Recipe recipe = start_recipe(request, start, run); recipe.method() == "gptq")
    choose_stages(request, recipe, model.data(), run);
  return run;
}

void settle_run(const Request& request, const runtime::Model& model,
                const std::optional<runtime::ModelData>& start,
                const std::optional<ptq::Dataset>& data,
                const std::shared_ptr<TrainingBackend>& backend, int ranks, Run& run) {
  const auto batches_in = [&](double epochs) {
    return count_batches(data.value(),
                         {.sequences = run.batch(), .seed = run.seed(), .epochs = epochs});
  };
  const bool learns_data = data && loss_of(run) == Loss::kCrossEntropy && run.own_text() < 1;
  if (!request.resume && learns_data && !request.steps && !request.minutes && !request.epochs)
    run.set_epochs(default_epochs(run, batches_in(1)));
  if (data && run.epochs() > 0) run.set_steps(steps_of_epochs(run, batches_in(run.epochs())));
  if (request.resume) return;
  if (!run.chose_stages() && request.minutes)
    run.set_steps(steps_within(*request.minutes, run, model, forward_of(backend)));
  if (run.chose_stages()) choose_block_text(request, model, forward_of(backend), ranks, run);
  settle_start(request, start, run);
  run.set_distils_blocks(!start && run.recipe().method() == "gptq" && !request.recipe.method);
  // An adapter cannot change a token's rows.
  if (!learns_data || train_of(run) == Train::kAdapter) return;
  for (const int32_t token : find_new_tokens(model, *data, backend)) run.add_new_tokens(token);
}

void settle_encoder_run(const Request& request, const std::optional<runtime::ModelData>& start,
                        int64_t examples, const std::function<double()>& seconds_per_example,
                        Run& run) {
  const auto batches_in = [&](double epochs) {
    return std::llround(std::ceil(epochs * static_cast<double>(examples) /
                                  static_cast<double>(std::min(run.batch(), examples))));
  };
  if (!request.resume && loss_of(run) == Loss::kCrossEntropy && !request.steps &&
      !request.minutes && !request.epochs)
    run.set_epochs(default_epochs(run, batches_in(1)));
  if (examples > 0 && run.epochs() > 0)
    run.set_steps(steps_of_epochs(run, batches_in(run.epochs())));
  if (request.resume) return;
  if (request.minutes) {
    const double step = seconds_per_example() * static_cast<double>(run.batch() * run.accumulate());
    run.set_steps(std::llround(std::max(1.0, 60 * *request.minutes / step)));
  }
  settle_start(request, start, run);
}

Run resumed_run(const Request& request, const runtime::Model& model,
                const std::optional<runtime::ModelData>& start, const Run& earlier) {
  require(earlier.model() == model.identity() ||
              runtime::is_stored_identity_of(earlier.model(), model.data()),
          "cannot resume: the checkpoint comes from another model");
  require(!start || runtime::is_stored_identity_of(earlier.given_start(), *start),
          "cannot resume: the checkpoint has another --start");
  Run run = earlier;
  apply_request(request, model, start, run);
  if (!request.code_learning_rate && run.learning_rate() != earlier.learning_rate()) {
    // Before its steps, a run has no rate that this one could be a multiple of.
    run.set_code_learning_rate(earlier.learning_rate() == 0
                                   ? 0
                                   : run.code_learning_rate() * run.learning_rate() /
                                         earlier.learning_rate());
  }
  require(needs_start(run) || (!request.code_learning_rate && !request.scale_learning_rate),
          "cannot resume with --code-lr or --scale-lr: the checkpoint's grids follow its weights");
  ptq::Recipe base = run.recipe();
  // Flags add rules, which it has already.
  if (request.recipe.file || request.recipe.kv_cache) base.clear_rules();
  *run.mutable_recipe() = checked_recipe(request.recipe, ptq::resolved, base);
  check_same_run(run, earlier);
  return run;
}

}  // namespace ingot::qat
