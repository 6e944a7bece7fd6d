#pragma once

// The post-training results that `qat` starts from, and compares itself with.

#include <optional>

#include "ptq/quantize_model.h"
#include "qat/dataset.h"
#include "qat/run.pb.h"
#include "qat/teacher.h"

namespace ingot::cli {

// Calibrates on the training data, or else on the teacher's text; never on what is held out. All
// that it is given outlives it.
class StartMaker {
 public:
  StartMaker(const runtime::Model& original, const qat::Run& run,
             const std::optional<qat::Dataset>& data, qat::Teacher& teacher,
             TrainingBackend& backend)
      : original_(original), run_(run), data_(data), teacher_(teacher), backend_(backend) {}

  // The run's recipe with plain rounding, and with its own method.
  runtime::ModelData rounded();
  runtime::ModelData by_method() { return quantized(run_.recipe()); }

 private:
  runtime::ModelData quantized(const ptq::Recipe& recipe);
  ptq::Windows calibration_windows();

  const runtime::Model& original_;
  const qat::Run& run_;
  const std::optional<qat::Dataset>& data_;
  qat::Teacher& teacher_;
  TrainingBackend& backend_;
  ptq::Windows windows_;  // Empty until they are needed.
};

}  // namespace ingot::cli
