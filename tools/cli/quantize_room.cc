#include "tools/cli/quantize_room.h"

#include <algorithm>

#include "core/io/file.h"
#include "ptq/memory_room.h"
#include "ptq/quantize_model.h"
#include "runtime/interchange/export/export.h"
#include "runtime/model/model_file.h"
#include "tools/cli/interrupt.h"
#include "tools/cli/job.h"
#include "tools/cli/outputs.h"
#include "tools/cli/report_text.h"

namespace ingot::cli {
namespace {

// The same grids for weights, by plain rounding, which takes no text.
ptq::Plan weights_alone(ptq::Plan plan) {
  plan.method = &ptq::kRtn;
  for (auto& [name, layer] : plan.layers) layer.inputs = layer.outputs = std::nullopt;
  return plan;
}

}  // namespace

int64_t check_memory(const QuantizeFlags& flags, const runtime::ModelData& model,
                     const ptq::Plan& plan, CalibrationJob calibration, const Job& job,
                     const Mesh& mesh, int threads) {
  const auto split = ptq::split_for(model, plan, mesh);
  const auto need = [&](const ptq::Plan& planned, const ptq::CalibrationSize& size) {
    int64_t bytes = ptq::memory_needed(model, planned, size, threads, split.get());
    if (calibration.writes_text && size.windows > 0)
      bytes = std::max(bytes, ptq::writing_memory(model, size, threads) / mesh.own_replica->size());
    // These run whole models: the report both of them, and the prompts the result.
    const int64_t alone = ptq::memory_needed(model, weights_alone(planned), {}, threads);
    if (flags.report && job.is_first())
      bytes = std::max(
          bytes, ptq::scoring_memory(model, kCalibrationWindowLength) + model.byte_size() + alone);
    if (flags.prompts && job.is_first())
      bytes = std::max(bytes, alone + ptq::scoring_memory(model, flags.max_tokens));
    if (names_gguf(flags.output)) bytes = std::max(bytes, alone + ptq::parsing_memory(model));
    return ptq::MemoryNeed{bytes};
  };
  const ptq::MemoryRoom room(
      flags.memory_budget_mib ? std::optional(*flags.memory_budget_mib << 20) : std::nullopt,
      job.ranks_on_host());
  const ptq::MemoryNeed wanted = need(plan, calibration.size);
  // Opening a model that must be converted may have taken more already.
  if (room.holds(wanted)) return std::max(wanted.resident, peak_memory_bytes());
  ptq::CalibrationSize fewer = calibration.size;
  while (fewer.windows > 0 && !room.holds(need(plan, fewer))) fewer.windows /= 2;
  const ptq::MemoryNeed least = need(weights_alone(plan), {});
  room.check(wanted, fewer.windows > 0 ? format("--calib-size {} would fit", fewer.windows)
                     : room.holds(least)
                         ? "--method rtn would fit, with a scheme that needs no calibration"
                         : format("even plain rounding needs {} MiB", room.mebibytes_of(least)));
  return wanted.resident;
}

void check_result_writable(const std::string& output, const runtime::ModelData& model,
                           const ptq::Plan& plan, TrainingBackend& backend) {
  {
    const DeferInterrupts remove_the_trial;
    AtomicFile::check_writable(output, runtime::model_file_size_bound(model) - model.byte_size() +
                                           ptq::result_bytes(model, plan));
  }
  // Without calibration, the work itself is as quick as a trial.
  if (!names_gguf(output) || !plan.needs_calibration()) return;
  require(
      plan.method->solves_rows_apart,
      "GGUF has no place for the input scales of {}; the nearest that it holds is --method gptq",
      plan.recipe.method());
  exporting::check_gguf(ptq::quantize_model(model, weights_alone(plan), backend));
}

}  // namespace ingot::cli
