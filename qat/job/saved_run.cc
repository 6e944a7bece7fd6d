#include "qat/job/saved_run.h"

#include <utility>
#include <variant>

#include "core/cluster/exchange.h"
#include "qat/job/settings.h"
#include "qat/job/start.h"

namespace ingot::qat {

SavedRun read_saved_run(const Request& request, const runtime::Model& original,
                        const std::optional<runtime::ModelData>& start) {
  SavedRun saved;
  auto found = read_any_checkpoint(request.checkpoint.value_or(""));
  const runtime::ModelInfo& info =
      std::holds_alternative<Checkpoint>(found)
          ? saved.steps.emplace(std::get<Checkpoint>(std::move(found))).model.info()
          : saved.blocks.emplace(std::get<BlockCheckpoint>(std::move(found))).student.info;
  // The hash in a checkpoint of format version 1 does not cover the spec.
  require(have_same_spec(info.spec, original.spec()),
          "cannot resume: the checkpoint comes from another model");
  const Run earlier = saved.state().run();
  const Run& run = *saved.state().mutable_run() = resumed_run(request, original, start, earlier);
  saved.raises_rates = run.learning_rate() > earlier.learning_rate() ||
                       run.scale_learning_rate() > earlier.scale_learning_rate() ||
                       run.code_learning_rate() > earlier.code_learning_rate();
  return saved;
}

Run agreed_run(Communicator& ranks, const Run& own) {
  Run first;
  require(first.ParseFromString(gather_bytes(ranks, own.SerializeAsString()).front()) &&
              first.model() == own.model() && first.given_start() == own.given_start(),
          "its model or its --start is not the one that rank 0 has read");
  return first;
}

void check_steps_left(const Run& run, const SavedRun& saved) {
  require(run.steps() >= saved.steps_done(), "cannot resume with {}: the checkpoint has done {}",
          run.epochs() > 0
              ? format("--epochs {:g}, which are {} steps on this data", run.epochs(), run.steps())
              : format("--steps {}", run.steps()),
          saved.steps_done());
}

void check_ranks_agree(Communicator& ranks, const SavedRun& saved) {
  const int64_t steps_done = saved.steps_done();
  require(as_first_rank(ranks, steps_done) == steps_done,
          "its checkpoint is at step {}, unlike rank 0's; all ranks must share that folder",
          steps_done);
  const int64_t blocks_done = saved.blocks ? saved.blocks->state.blocks_done() : -1;
  require(as_first_rank(ranks, blocks_done) == blocks_done,
          "its checkpoint is not rank 0's; all ranks must share that folder");
}

}  // namespace ingot::qat
