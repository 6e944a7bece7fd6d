#include "qat/job/room.h"

#include "core/io/file.h"
#include "ptq/job/budget.h"
#include "qat/checkpoint.h"
#include "qat/job/settings.h"
#include "runtime/model/model_file.h"

namespace ingot::qat {
namespace {

// Tries ever larger changes, from those that leave the result as it is to those that train less.
std::string what_would_fit(const Request& request, const ptq::MemoryRoom& room,
                           const runtime::ModelData& model, Run run, Circumstances circumstances) {
  const auto need = [&] { return memory_needed(model, run, circumstances); };
  const bool recomputes = circumstances.recomputes;
  const int64_t batch = run.batch();
  const int64_t sequences = batch * run.accumulate();
  for (const std::string& train : {run.train(), std::string("lora")}) {
    std::string changes = train == run.train() ? "" : " --train lora";
    if (!changes.empty()) {
      run.set_train(train);
      // LoRA may start from plain rounding, which has no default mix.
      const ptq::Recipe recipe = start_recipe(request, std::nullopt, run);
      if (!request.resume && !request.start && recipe.method() != run.recipe().method()) {
        *run.mutable_recipe() = recipe;
        circumstances.chooses_mix = false;
      }
    }
    run.set_batch(batch);
    circumstances.recomputes = recomputes;
    if (!room.holds(need()) && !std::exchange(circumstances.recomputes, true))
      changes += " --recompute";
    if (!room.holds(need()) && batch > 1) {
      run.set_batch(1);
      changes += format(" --batch 1 --accumulate {}", sequences);
    }
    if (room.holds(need())) return format("with{} it would fit", changes);
  }
  return format(
      "even with --train lora --recompute --batch 1 it needs {} MiB, and `quantize` needs less",
      room.mebibytes_of(need()));
}

}  // namespace

int64_t check_memory(const Request& request, const runtime::ModelData& model, const Run& run,
                     const Circumstances& circumstances, const ptq::Job& job) {
  const ptq::MemoryRoom room(ptq::bytes_of_mebibytes(request.memory_budget_mib),
                             job.machine().host->size());
  const ptq::MemoryNeed need = memory_needed(model, run, circumstances);
  if (!room.holds(need)) room.check(need, what_would_fit(request, room, model, run, circumstances));
  return need.resident;
}

void check_results_writable(const Request& request, const ptq::Job& job, const Run& run,
                            const runtime::ModelData& like_output, int ranks) {
  ptq::check_fits_gguf(run.recipe(), request.output, [&] { return like_output; });
  const auto remove_the_trials = job.defer_exit();
  AtomicFile trial(request.output);
  trial.occupy(runtime::model_file_size_bound(like_output));
  if (request.checkpoint)
    check_checkpoint_writable(*request.checkpoint, run, like_output, ranks, request.resume);
}

}  // namespace ingot::qat
