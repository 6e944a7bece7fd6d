#include "tools/cli/qat_room.h"

#include "core/io/file.h"
#include "ptq/methods/method.h"
#include "qat/checkpoint.h"
#include "runtime/interchange/export/export.h"
#include "runtime/model/model_file.h"
#include "tools/cli/interrupt.h"
#include "tools/cli/job.h"
#include "tools/cli/outputs.h"

namespace ingot::cli {
namespace {

// Tries ever larger changes, from those that leave the result as it is to those that train less.
std::string what_would_fit(const ptq::MemoryRoom& room, const runtime::ModelData& model,
                           qat::Run run, qat::Circumstances circumstances) {
  const auto need = [&] { return qat::memory_needed(model, run, circumstances); };
  const bool recomputes = circumstances.recomputes;
  const int64_t batch = run.batch();
  const int64_t sequences = batch * run.accumulate();
  for (const std::string& train : {run.train(), std::string("lora")}) {
    std::string flags = train == run.train() ? "" : " --train lora";
    if (!flags.empty()) {
      run.set_train(train);
      if (run.given_start() == 0 && run.recipe().method() == "gptq")
        run.mutable_recipe()->set_method("rtn");
    }
    run.set_batch(batch);
    circumstances.recomputes = recomputes;
    if (!room.holds(need()) && !std::exchange(circumstances.recomputes, true))
      flags += " --recompute";
    if (!room.holds(need()) && batch > 1) {
      run.set_batch(1);
      flags += format(" --batch 1 --accumulate {}", sequences);
    }
    if (room.holds(need())) return format("with{} it would fit", flags);
  }
  return format(
      "even with --train lora --recompute --batch 1 it needs {} MiB, and `quantize` needs less",
      room.mebibytes_of(need()));
}

}  // namespace

int64_t check_memory(const QatFlags& flags, const runtime::ModelData& model, const qat::Run& run,
                     const qat::Circumstances& circumstances, const Job& job) {
  const ptq::MemoryRoom room(
      flags.memory_budget_mib ? std::optional(*flags.memory_budget_mib << 20) : std::nullopt,
      job.ranks_on_host());
  const ptq::MemoryNeed need = qat::memory_needed(model, run, circumstances);
  if (!room.holds(need)) room.check(need, what_would_fit(room, model, run, circumstances));
  return need.resident;
}

void check_results_writable(const QatFlags& flags, const qat::Run& run,
                            const runtime::ModelData& like_output, int ranks) {
  if (names_gguf(flags.output)) {
    exporting::check_gguf(like_output);
    require(
        ptq::method_named(run.recipe().method()).solves_rows_apart,
        "GGUF has no place for the input scales of {}; the nearest that it holds is --method gptq",
        run.recipe().method());
  }
  const DeferInterrupts remove_the_trials;
  AtomicFile trial(flags.output);
  trial.occupy(runtime::model_file_size_bound(like_output));
  if (flags.checkpoint)
    qat::check_checkpoint_writable(*flags.checkpoint, run, like_output, ranks, flags.resume);
}

}  // namespace ingot::cli
