#include "ptq/calibration.h"

#include <mutex>
#include <utility>

#include "core/error.h"
#include "ptq/quantize_model.h"
#include "ptq/watching_backend.h"

namespace ingot::ptq {

struct Calibration::Recorder {
  std::mutex mutex;
  PendingModel* pending;  // Null once the scope has ended.

  void record(const LinearWeights& layer, const Tensor& input, const Tensor& output) {
    const std::lock_guard lock(mutex);
    // Gates have no plan.
    if (pending == nullptr || !pending->plan.layers.contains(layer.name)) return;
    const auto observe = [&](const std::string& place, const Tensor& values) {
      Observer& observer =
          pending->statistics.try_emplace(place, values.columns(), false).first->second;
      with_subject(place, [&] { observer.observe(values, *pending->backend); });
    };
    const LayerPlan& planned = pending->plan.layers.at(layer.name);
    if (planned.calibrates_inputs()) observe(layer.name + ".input", input);
    if (planned.calibrates_outputs()) observe(layer.name + ".output", output);
  }
};

PendingModel quantize(const runtime::Model& model, const Recipe& recipe,
                      const std::shared_ptr<TrainingBackend>& backend) {
  const Plan plan = plan_of(recipe, model.spec());
  require(!plan.needs_text() && !plan.method->needs_observer,
          "{} chooses weights from data, so it goes through quantize_model; or ask for rtn",
          plan.recipe.method());
  Plan uncalibrated = plan;
  for (auto& [name, layer] : uncalibrated.layers) {
    if (layer.calibrates_inputs()) layer.inputs.reset();
    if (layer.calibrates_outputs()) layer.outputs.reset();
  }
  return {runtime::Model(quantize_model(model.data(), uncalibrated, *backend)), plan, {}, backend};
}

Calibration::Calibration(PendingModel& pending)
    : pending_(pending), recorder_(std::make_shared<Recorder>()) {
  recorder_->pending = &pending;
}

Calibration::~Calibration() {
  const std::lock_guard lock(recorder_->mutex);
  recorder_->pending = nullptr;
}

runtime::Session Calibration::session() const {
  const auto watcher = [recorder = recorder_](const auto&... seen) { recorder->record(seen...); };
  return runtime::Session(pending_.model, {.backend = std::make_shared<WatchingBackend>(
                                               forward_of(pending_.backend), watcher),
                                           .runs_whole_blocks = true});
}

runtime::Model freeze(const PendingModel& pending) {
  runtime::ModelData frozen = pending.model.data();
  for (const auto& [name, layer] : pending.plan.layers)
    set_activation_grids(frozen, name, pending.plan, pending.statistics);
  return runtime::Model(std::move(frozen));
}

}  // namespace ingot::ptq
