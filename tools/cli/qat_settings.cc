#include "tools/cli/qat_settings.h"

#include <algorithm>

#include "ptq/plan.h"
#include "ptq/recipe.h"
#include "qat/trainer.h"
#include "runtime/model/model_file.h"
#include "tools/cli/inputs.h"

namespace ingot::cli {
namespace {

qat::Run default_run(const runtime::ModelSpec& spec) {
  qat::Run run;
  run.set_loss("kl");
  run.set_train("all");
  run.set_scale_learning_rate(qat::kDefaultScaleLearningRate);
  run.set_calibration_windows(kDefaultStartWindows);
  run.set_steps(kDefaultSteps);
  run.set_batch(kDefaultBatch);
  run.set_context(std::min(kDefaultTrainingContext, spec.max_positions));
  run.set_eval_tokens(kDefaultEvalTokens);
  return run;
}

void check_same_run(const qat::Run& run, const qat::Run& earlier) {
  require(run.model() == earlier.model(), "cannot resume: the checkpoint comes from another model");
  const auto same = [](std::string_view flag, const auto& now, const auto& before) {
    require(now == before, "cannot resume with {} {}: the checkpoint has {}", flag, now, before);
  };
  same("--scheme", run.recipe().preset(), earlier.recipe().preset());
  same("--group-size", run.recipe().group_size(), earlier.recipe().group_size());
  same("--method", run.recipe().method(), earlier.recipe().method());
  require(ptq::to_text(run.recipe()) == ptq::to_text(earlier.recipe()),
          "cannot resume with another recipe than the checkpoint's:\n{}",
          ptq::to_text(earlier.recipe()));
  same("--train", run.train(), earlier.train());
  same("--calib-size", run.calibration_windows(), earlier.calibration_windows());
  same("--scale-lr", run.scale_learning_rate(), earlier.scale_learning_rate());
  same("--loss", run.loss(), earlier.loss());
  same("--batch", run.batch(), earlier.batch());
  same("--context", run.context(), earlier.context());
  same("--learning-rate", run.learning_rate(), earlier.learning_rate());
  same("--seed", run.seed(), earlier.seed());
  // It decides which part of the data is trained on.
  if (run.data() != 0) same("--eval-tokens", run.eval_tokens(), earlier.eval_tokens());
}

}  // namespace

ptq::Recipe recipe_to_train(ptq::Recipe recipe) {
  const bool names_method = !recipe.method().empty();
  recipe = ptq::resolved(recipe);
  // AWQ and SmoothQuant are part of the presets that have them. GPTQ only takes time.
  if (!names_method && recipe.method() == "gptq") recipe.set_method("rtn");
  return recipe;
}

qat::Run resolve_run(const QatFlags& flags, const runtime::Model& model, const qat::Run* earlier) {
  qat::Run run = earlier != nullptr ? *earlier : default_run(model.spec());
  ptq::Recipe base = run.recipe();
  // Flags add rules, which a resumed run has already.
  if (flags.recipe.file || flags.recipe.kv_cache) base.clear_rules();
  *run.mutable_recipe() = checked_recipe(flags.recipe, recipe_to_train, base);
  run.set_train(flags.train.value_or(run.train()));
  run.set_calibration_windows(flags.calibration_windows.value_or(run.calibration_windows()));
  run.set_scale_learning_rate(flags.scale_learning_rate.value_or(run.scale_learning_rate()));
  run.set_loss(flags.loss.value_or(run.loss()));
  run.set_steps(flags.steps.value_or(run.steps()));
  run.set_batch(flags.batch.value_or(run.batch()));
  run.set_context(flags.context.value_or(run.context()));
  run.set_learning_rate(flags.learning_rate.value_or(run.learning_rate()));
  run.set_seed(flags.seed.value_or(run.seed()));
  run.set_eval_tokens(flags.eval_tokens.value_or(run.eval_tokens()));
  run.set_chat_format(flags.chat_format.value_or(run.chat_format()));
  run.set_model(runtime::fingerprint(model.data()));
  if (earlier != nullptr) check_same_run(run, *earlier);
  require(run.context() <= model.spec().max_positions,
          "--context {} passes the model's limit of {} tokens", run.context(),
          model.spec().max_positions);
  return run;
}

}  // namespace ingot::cli
