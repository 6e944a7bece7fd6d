#pragma once

// The post-training results that `qat` starts from, and compares itself with.

#include <functional>
#include <optional>
#include <utility>

#include "ptq/job/job.h"
#include "ptq/mix.h"
#include "ptq/quantize_model.h"

#include "qat/run.pb.h"
#include "runtime/model.h"

namespace ingot::qat {

// Apart from the head, which a recipe may untie, and which training may replace in an encoder.
bool have_same_spec(const runtime::ModelSpec& quantized, runtime::ModelSpec original);

// Fails unless the path holds a quantized model that was made from the original, by Ingot or by
// another tool. The result has a recipe.
runtime::ModelData read_start(const std::string& path, const runtime::Model& original,
                              const ptq::Job& job);

// All that it is given outlives it. Every rank of the mesh makes the same calls.
class StartMaker {
 public:
  // Sets the options' windows, and how many tokens of them go through the model at once.
  using FillText = std::function<void(ptq::QuantizeOptions& options)>;

  StartMaker(const runtime::Model& original, const Run& run, FillText fill_text,
             TrainingBackend& backend, const ptq::Job& job, ptq::QuantizeOptions options)
      : original_(original),
        run_(run),
        fill_text_(std::move(fill_text)),
        backend_(backend),
        job_(job),
        options_(std::move(options)) {}

  ptq::Plan plan() const { return ptq::plan_of(run_.recipe(), original_.spec()); }
  // The run should take its recipe in place of the search's rough one.
  ptq::Mix best_mix(const ptq::MixSearch& search);
  // The run's recipe with plain rounding, and with its own method.
  runtime::ModelData rounded();
  runtime::ModelData by_method();
  // What distilling blocks begins with: the method's embedding and head.
  runtime::ModelData before_blocks();
  // The weights of rounded(), without any of its calibration.
  runtime::ModelData rounded_weights() const;

 private:
  runtime::ModelData quantized(const ptq::Recipe& recipe, bool only_tables = false);
  ptq::QuantizeOptions& calibration();

  const runtime::Model& original_;
  const Run& run_;
  FillText fill_text_;
  TrainingBackend& backend_;
  const ptq::Job& job_;
  std::optional<runtime::ModelData> calibrated_rounding_;  // Any other is quick to make again.
  ptq::QuantizeOptions options_;                           // Without windows until they are needed.
};

}  // namespace ingot::qat
