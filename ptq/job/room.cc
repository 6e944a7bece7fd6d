#include "ptq/job/room.h"

#include <algorithm>

#include "core/io/file.h"
#include "ptq/job/budget.h"
#include "ptq/job/outputs.h"
#include "ptq/memory_room.h"
#include "ptq/quantize_model.h"
#include "runtime/model/model_file.h"

namespace ingot::ptq {

int64_t check_memory(const Request& request, const runtime::ModelData& model, const Plan& plan,
                     CalibrationJob& calibration, const Job& job, const Mesh& mesh, int threads) {
  const auto split = split_for(model, plan, mesh);
  const auto need = [&](const Plan& planned, const CalibrationSize& size) {
    int64_t bytes = memory_needed(model, planned, size, threads, split.get());
    if (calibration.writes_text && size.windows > 0)
      bytes = std::max(bytes, writing_memory(model, size, threads) / mesh.own_replica->size());
    // These run whole models: the report both of them, and the prompts the result.
    const int64_t alone = memory_needed(model, weights_alone(planned), {}, threads);
    if (request.report && job.is_first())
      bytes = std::max(bytes,
                       scoring_memory(model, kCalibrationWindowLength) + model.byte_size() + alone);
    if (!request.prompts.empty() && job.is_first())
      bytes = std::max(bytes, alone + scoring_memory(model, request.max_tokens));
    if (names_gguf(request.output) || is_for_gguf(plan.recipe) || has_budget(plan.recipe) ||
        size.measures_costs)
      bytes = std::max(bytes, alone + parsing_memory(model));
    return MemoryNeed{bytes};
  };
  const MemoryRoom room(bytes_of_mebibytes(request.memory_budget_mib), job.machine().host->size());
  if (!room.holds(need(plan, calibration.size))) calibration.size.recomputes_blocks = true;
  const MemoryNeed wanted = need(plan, calibration.size);
  // Opening a model that must be converted may have taken more already.
  if (room.holds(wanted)) return std::max(wanted.resident, peak_memory_bytes());
  CalibrationSize fewer = calibration.size;
  if (fewer.measures_costs && !has_budget(plan.recipe)) {
    CalibrationSize unmixed = fewer;
    unmixed.measures_costs = false;
    if (room.holds(need(plan, unmixed))) room.check(wanted, "--scheme w4a8 would fit");
  }
  while (fewer.windows > 0 && !room.holds(need(plan, fewer))) fewer.windows /= 2;
  const MemoryNeed least = need(weights_alone(plan), {});
  room.check(wanted, fewer.windows > 0 ? format("--calib-size {} would fit", fewer.windows)
                     : room.holds(least)
                         ? "--method rtn would fit, with a scheme that needs no calibration"
                         : format("even plain rounding needs {} MiB", room.mebibytes_of(least)));
  return wanted.resident;
}

void check_result_writable(const Request& request, const Job& job, const runtime::ModelData& model,
                           const Plan& plan, TrainingBackend& backend) {
  const std::string& output = request.output;
  {
    const auto remove_the_trial = job.defer_exit();
    AtomicFile::check_writable(output, runtime::model_file_size_bound(model) - model.byte_size() +
                                           result_bytes(model, plan));
  }
  // Without calibration, writing GGUF is as quick as a trial.
  if (names_gguf(output) && !plan.needs_calibration() && !has_budget(plan.recipe)) return;
  check_fits_gguf(plan.recipe, output, [&] {
    return quantize_model(model, weights_alone(plan), backend,
                          {.memory_budget = bytes_of_mebibytes(request.memory_budget_mib)});
  });
}

}  // namespace ingot::ptq
