#include <vector>

#include "runtime/c/generate_options.h"
#include "runtime/c/handles.h"
#include "runtime/c/requests.h"

struct ingot_batch {
  ingot_model model;
  ingot::runtime::Scheduler scheduler;
  std::atomic<bool> is_stepping = false;
  // Those of the last step. If memory ran out before they were shown, the next call shows them.
  std::vector<ingot::runtime::Scheduler::Update> updates;
  bool are_shown = true;
  std::atomic<size_t> unshown = 0;  // The last updates among them, until then.
  std::vector<ingot::c_api::ShownUpdate> shown;
  std::vector<const ingot_update*> views;
};

using namespace ingot;
using namespace ingot::c_api;

ingot_status ingot_batch_open(const ingot_model* model, const ingot_batch_options* given,
                              ingot_batch** batch) {
  return guarded([&] {
    const ingot_model& opened = not_null(model, "model");
    ingot_batch*& handle = not_null(batch, "batch");
    const ingot_batch_options options =
        options_of(given, ingot_batch_options INGOT_BATCH_OPTIONS_INIT,
                   offsetof(ingot_batch_options, chunk) + sizeof(size_t));
    runtime::SchedulerOptions settings = {{opened.backend, count_of(options.context)},
                                          count_of(options.places)};
    if (options.chunk != 0) settings.session.chunk = count_of(options.chunk);
    handle = new ingot_batch{opened, {opened.model, settings}};
  });
}

void ingot_batch_close(ingot_batch* batch) { delete batch; }

ingot_status ingot_batch_add(ingot_batch* batch, const ingot_request* given,
                             const ingot_generate_options* options, int64_t* id) {
  return guarded([&] {
    runtime::Scheduler& scheduler = not_null(batch, "batch").scheduler;
    const ingot_request request =
        options_of(&not_null(given, "request"), ingot_request INGOT_REQUEST_INIT,
                   offsetof(ingot_request, logprobs) + sizeof(int32_t));
    const ingot_model& model = request.model != nullptr ? *request.model : batch->model;
    const int64_t added =
        scheduler.add({model.model, query_of(request, whole_options(options), model.model),
                       model.guide.get(), scheduler.context()});
    if (id != nullptr) *id = added;
  });
}

void ingot_batch_cancel(ingot_batch* batch, int64_t id) {
  if (batch != nullptr) batch->scheduler.cancel(id);
}

size_t ingot_batch_size(ingot_batch* batch) {
  if (batch == nullptr) return 0;
  const auto [running, waiting] = batch->scheduler.load();
  return running + waiting + batch->unshown;
}

ingot_status ingot_batch_step(ingot_batch* batch, const ingot_update* const** updates,
                              size_t* count) {
  return guarded([&] {
    not_null(updates, "updates");
    not_null(count, "count");
    exclusively(not_null(batch, "batch").is_stepping, "batch", [&] {
      if (batch->are_shown) batch->updates = batch->scheduler.step();
      batch->are_shown = false;
      batch->unshown = std::ranges::count_if(batch->updates, &runtime::Scheduler::Update::is_last);
      batch->shown.resize(batch->updates.size());
      batch->views.resize(batch->updates.size());
      for (size_t i = 0; i < batch->updates.size(); ++i) {
        batch->shown[i].show(batch->updates[i]);
        batch->views[i] = &batch->shown[i].view;
      }
      batch->are_shown = true;
      batch->unshown = 0;
      *updates = batch->views.data();
      *count = batch->views.size();
    });
  });
}
