#include "qat/job/room.h"

#include "core/cluster/exchange.h"
#include "core/io/file.h"
#include "ptq/job/budget.h"
#include "ptq/job/outputs.h"
#include "qat/checkpoint.h"
#include "qat/job/schedule.h"
#include "qat/job/settings.h"
#include "runtime/model/model_file.h"

namespace ingot::qat {
namespace {

bool may_turn_lean(const Request& request, const Run& run) {
  return !request.optimizer && !request.resume && run.steps() > 0 && train_of(run) == Train::kAll;
}

// Tries ever larger changes, of those that need no asking. With none that fits, all stay made.
bool economize(const Request& request, const ptq::MemoryRoom& room, const runtime::ModelData& model,
               Run& run, Circumstances& circumstances) {
  const bool is_lean = run.has_lean_moments();
  const bool recomputes = circumstances.recomputes;
  for (const bool lean : {is_lean, is_lean || may_turn_lean(request, run)}) {
    run.set_has_lean_moments(lean);
    for (const bool again : {recomputes, true}) {
      circumstances.recomputes = again;
      if (room.holds(memory_needed(model, run, circumstances))) return true;
    }
  }
  return false;
}

// Goes on from economize(), to changes that train less.
std::string what_would_fit(const Request& request, const ptq::MemoryRoom& room,
                           const runtime::ModelData& model, Run run, Circumstances circumstances) {
  const auto need = [&] { return memory_needed(model, run, circumstances); };
  if (run.chose_stages()) {
    const int64_t asked = run.calibration_windows();
    while (run.calibration_windows() > 1 && !room.holds(need()))
      set_block_windows(run.calibration_windows() / 2, run);
    return room.holds(need()) && run.calibration_windows() < asked
               ? format("with --calib-size {} it would fit", run.calibration_windows())
               : "`quantize` needs less";
  }
  const int64_t batch = run.batch();
  const int64_t sequences = batch * run.accumulate();
  for (const std::string& train : {run.train(), std::string("lora")}) {
    // That would need more, and make another kind of file.
    if (train == "lora" && train_of(run) == Train::kAdapter) break;
    std::string changes = train == run.train() ? "" : " --train lora";
    run.set_train(train);
    // LoRA may start from plain rounding, which has no default mix.
    if (!changes.empty() && !request.resume && !request.start) {
      const ptq::Recipe recipe = start_recipe(request, std::nullopt, run);
      if (recipe.method() != run.recipe().method()) {
        *run.mutable_recipe() = recipe;
        run.set_distils_blocks(false);
        circumstances.chooses_mix = false;
      }
    }
    run.set_batch(batch);
    if (!room.holds(need()) && batch > 1) {
      run.set_batch(1);
      changes += format(" --batch 1 --accumulate {}", sequences);
    }
    if (room.holds(need())) return format("with{} it would fit", changes);
  }
  return format("even with --train lora --batch 1 it needs {} MiB, and `quantize` needs less",
                room.mebibytes_of(need()));
}

}  // namespace

Circumstances circumstances_of(const Request& request, const ptq::Job& job, const Run& run,
                               int64_t longest, TrainingBackend& backend) {
  return {.longest_sequence = longest,
          .recomputes = request.recompute,
          .keeps_bf16 = request.precision != DType::kF32,
          .multiplies_bytes =
              backend.product_type() != DType::kF32 && run.precision() != name_of(DType::kBf16),
          .is_on_gpu = job.machine().on_gpu,
          .threads = backend.forward().threads().size(),
          .ranks = job.machine().ranks->size()};
}

int64_t fit_into_memory(const Request& request, const runtime::ModelData& model, Run& run,
                        Circumstances& circumstances, const ptq::Job& job) {
  const ptq::MemoryRoom room(ptq::bytes_of_mebibytes(request.memory_budget_mib),
                             job.machine().host->size());
  const Run asked = run;
  const bool may_read_less = run.chose_stages() && !request.calibration_windows && !request.resume;
  while (!economize(request, room, model, run, circumstances)) {
    if (!may_read_less || run.calibration_windows() <= kFewestBlockWindows) {
      room.check(memory_needed(model, run, circumstances),
                 what_would_fit(request, room, model, run, circumstances));
    }
    set_block_windows(run.calibration_windows() * 7 / 8, run);
    circumstances.recomputes = request.recompute;
  }
  // Each rank takes what the one with the least room must.
  Communicator& ranks = *job.machine().ranks;
  run.set_has_lean_moments(sum_over(ranks, run.has_lean_moments() ? 1 : 0) > 0);
  const int64_t windows = run.calibration_windows();
  const int64_t fewest = std::ranges::min(gather_values<int64_t>(ranks, {&windows, 1})).front();
  if (may_read_less) set_block_windows(fewest, run);
  std::string changes;
  if (run.has_lean_moments() != asked.has_lean_moments()) changes += " --optimizer lean";
  if (circumstances.recomputes != request.recompute) changes += " --recompute";
  if (run.calibration_windows() != asked.calibration_windows())
    changes += format(" --calib-size {}", run.calibration_windows());
  if (!changes.empty()) job.note(format("To fit into memory, the run takes{}.", changes));
  return memory_needed(model, run, circumstances).resident;
}

void check_results_writable(const Request& request, const ptq::Job& job, const Run& run,
                            const runtime::ModelData& like_output, int ranks) {
  if (train_of(run) == Train::kAdapter) ptq::check_holds_adapter(request.output);
  ptq::check_fits_gguf(run.recipe(), request.output, [&] { return like_output; });
  const auto remove_the_trials = job.defer_exit();
  AtomicFile trial(request.output);
  trial.occupy(runtime::model_file_size_bound(like_output));
  if (request.checkpoint)
    check_checkpoint_writable(*request.checkpoint, run, like_output, ranks, request.resume);
}

}  // namespace ingot::qat
