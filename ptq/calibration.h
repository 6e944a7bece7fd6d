#pragma once

// quanto's workflow: quantize the weights, run your own forward calls in a Calibration, and freeze.
//
//   ptq::PendingModel pending = ptq::quantize(model, recipe, backend);
//   {
//     ptq::Calibration calibration(pending);
//     for (const auto& tokens : samples) calibration.session().feed(tokens);
//   }
//   ptq::freeze(pending).save("model.ingot");

#include <memory>

#include "core/autograd/training_backend.h"
#include "ptq/plan.h"
#include "ptq/statistics.h"
#include "runtime/session.h"

namespace ingot::ptq {

// A model whose weights are quantized, and whose calibrated activations are still in float.
struct PendingModel {
  runtime::Model model;
  Plan plan;
  Statistics statistics;
  std::shared_ptr<TrainingBackend> backend;
};

// For methods that need no data: `rtn` and `mse`. The others go through quantize_model.
PendingModel quantize(const runtime::Model& model, const Recipe& recipe,
                      const std::shared_ptr<TrainingBackend>& backend);

// While it lives, its sessions add what they compute to the pending model's statistics. Afterwards
// they still run, and record nothing.
class Calibration {
 public:
  explicit Calibration(PendingModel& pending);
  ~Calibration();
  Calibration(const Calibration&) = delete;
  Calibration& operator=(const Calibration&) = delete;

  // A new conversation. Sessions may run on different threads.
  runtime::Session session() const;

 private:
  struct Recorder;
  PendingModel& pending_;
  std::shared_ptr<Recorder> recorder_;
};

// Fails, naming the layer, if one that needs a range was never observed.
runtime::Model freeze(const PendingModel& pending);

}  // namespace ingot::ptq
