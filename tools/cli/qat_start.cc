#include "tools/cli/qat_start.h"

#include <algorithm>

#include "qat/packing.h"
#include "tools/cli/commands.h"
#include "tools/cli/progress_bar.h"

namespace ingot::cli {

runtime::ModelData StartMaker::rounded() {
  ptq::Recipe recipe = run_.recipe();
  recipe.set_method("rtn");
  recipe.clear_smoothing();
  return quantized(recipe);
}

runtime::ModelData StartMaker::quantized(const ptq::Recipe& recipe) {
  const ptq::Plan plan = ptq::plan_of(recipe, original_.spec());
  if (!plan.needs_calibration()) return ptq::quantize_model(original_.data(), plan, backend_);
  if (windows_.empty()) windows_ = calibration_windows();
  ProgressBar bar(plan.recipe.method());
  return ptq::quantize_model(original_.data(), plan, backend_,
                             {.windows = windows_, .progress = bar.callback()});
}

ptq::Windows StartMaker::calibration_windows() {
  const int64_t length = std::min(kCalibrationWindowLength, original_.spec().max_positions);
  if (!data_) {
    // Another seed than that of the held-out text.
    const std::vector<int32_t> text =
        qat::held_out_teacher_text(teacher_, {run_.calibration_windows(), length, ~run_.seed()},
                                   ProgressBar("writing text").callback());
    return ptq::cut_windows(text, run_.calibration_windows(), length);
  }
  ptq::Windows windows;
  const qat::BatchSource sequences = qat::packed_batches(*data_, 1, run_.seed());
  for (int64_t step = 0; step < ceil_div(run_.calibration_windows() * length, run_.context());
       ++step) {
    qat::Batch batch = sequences(step);
    // What follows the last answer is padding.
    while (batch.targets[batch.inputs.size() - 1] == kIgnoredTarget) batch.inputs.pop_back();
    windows.push_back(std::move(batch.inputs));
  }
  return windows;
}

}  // namespace ingot::cli
