#include "qat/job/outcome.h"

#include <cmath>
#include <utility>

#include "ptq/job/budget.h"
#include "ptq/job/outputs.h"
#include "ptq/recipe.h"
#include "qat/job/verdict.h"

namespace ingot::qat {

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
        start && inputs.objective.is_further &&
        inputs.objective.is_further(runtime::Model(*start), *trained.result)) {
      current.state.set_ships_start(true);
      trained.result = result_of(current, threads);
    }
    trained.bytes =
        ptq::save_model(inputs.job, *trained.result, request.output, /*took_long=*/true);
  });
  trained.state = current.state;
  if (const auto& start = current.model.start();
      trained.result && start && (run.given_start() != 0 || run.recipe().method() != "rtn"))
    trained.start.emplace(*start);
  return trained;
}

Result conclude(const Request& request, const Outcome& trained, const std::string& scheme,
                const std::optional<ptq::Mix>& mix, const ptq::Job& job,
                const std::function<void(Result& result)>& score) {
  Result result = {
      .model = trained.result, .bytes = trained.bytes, .scheme = scheme, .state = trained.state};
  if (!trained.checkpoint_failure.empty()) {
    result.failure = format("{} is written, but not the final checkpoint: {}", request.output,
                            trained.checkpoint_failure);
  }
  if (request.save_recipe && job.is_first()) {
    ptq::write_optional(result.failure, request.output, [&] {
      ptq::save_text(job, ptq::to_text(trained.state.run().recipe()), *request.save_recipe);
    });
  }
  with_subject(format("{} is written, but scoring it stopped", request.output), [&] {
    score(result);
    if (!trained.result) return;
    result.comparison.ships_start = trained.state.ships_start();
    if (!request.report) return;
    const std::vector<report::ComparedModel>& models = result.comparison.models;
    report::TrainingReport page = {
        .model = request.model, .scheme = scheme, .comparison = result.comparison};
    if (mix)
      page.mix = ptq::mix_figures(*mix, trained.result->data(),
                                  models.size() > 1 ? models.back().kl : NAN);
    ptq::write_optional(result.failure, request.output, [&] {
      ptq::save_text(job, training_page(page, trained.state), *request.report);
    });
  });
  return result;
}

}  // namespace ingot::qat
