#include "qat/job/grids.h"

#include "ptq/job/budget.h"
#include "ptq/job/outputs.h"
#include "qat/job/room.h"

namespace ingot::qat {

std::optional<ptq::MixSearch> search_for_mix(const Request& request,
                                             const runtime::ModelData& model, bool has_open_grids,
                                             int64_t spare_bytes, Run& run) {
  const ptq::OutputFile file = {ptq::names_gguf(request.output), spare_bytes, true};
  // A checkpoint keeps its mix, whatever the output is now.
  if (request.resume) {
    ptq::check_within_budget(model, ptq::plan_of(run.recipe(), model.info.spec), file);
    return std::nullopt;
  }
  std::optional<ptq::MixSearch> search =
      ptq::mix_search_for(model, run.recipe(), file, has_open_grids);
  if (search) *run.mutable_recipe() = search->rough_recipe();
  return search;
}

std::optional<ptq::Mix> settle_grids(const Request& request, const ptq::Job& job,
                                     const std::optional<ptq::MixSearch>& search,
                                     const std::optional<runtime::ModelData>& known,
                                     StartMaker& maker, Run& run) {
  const int ranks = job.machine().ranks->size();
  // Even rounding may calibrate, so what the weights alone rule out is refused before that.
  if (!known && job.is_first() && (maker.plan().needs_statistics() || search))
    check_results_writable(request, job, run, maker.rounded_weights(), ranks);
  auto mix = search ? std::optional(maker.best_mix(*search)) : std::nullopt;
  if (mix) *run.mutable_recipe() = mix->recipe;
  if (const runtime::ModelData like_output = known ? *known : maker.rounded(); job.is_first())
    check_results_writable(request, job, run, like_output, ranks);
  return mix;
}

}  // namespace ingot::qat
