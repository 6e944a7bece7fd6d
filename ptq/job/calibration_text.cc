#include "ptq/job/calibration_text.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

#include "ptq/data/batcher.h"
#include "ptq/job/data_files.h"
#include "ptq/job/encoder_job.h"
#include "ptq/memory_room.h"
#include "ptq/text_sampler.h"
#include "runtime/split.h"

namespace ingot::ptq {
namespace {

void note_unused(const Request& request, const Job& job, const Plan& plan, bool reads_text) {
  std::vector<std::string> unused;
  if (!plan.needs_statistics() && !request.save_statistics) unused = request.statistics;
  if (!plan.needs_statistics() && request.recipe.observer) unused.emplace_back("--observer");
  if (!reads_text && (request.data || request.calibration_windows))
    unused.push_back(request.data.value_or("--calib-size"));
  for (const std::string& name : unused) {
    job.note(format("{} on {} has no need of it here, so {} went unused.", plan.recipe.method(),
                    plan.name, name));
  }
}

}  // namespace

CalibrationText::CalibrationText(const Request& request, const Job& job,
                                 const runtime::Model& model, const Plan& plan, bool measures_costs)
    : request_(request),
      job_(job),
      model_(model),
      measures_costs_(measures_costs),
      length_(window_length(model.spec().max_positions)),
      options_{.memory_budget = bytes_of_mebibytes(request.memory_budget_mib),
               .scratch_folder = std::filesystem::absolute(request.output).parent_path()} {
  const bool needs_text = plan.needs_text() || measures_costs;
  const bool reads_text = needs_text || ((plan.needs_statistics() || request.save_statistics) &&
                                         (request.data || request.statistics.empty()));
  note_unused(request, job, plan, reads_text);
  if (!reads_text) return;
  require(request.own_text != 1, "with --own-text 1, --data would never be read; leave out both");
  const int64_t windows = request.calibration_windows.value_or(kDefaultCalibrationWindows);
  if (model.spec().encoder) {
    take_examples(windows * length_);
    return;
  }
  // Ranges are for the inputs that the user expects, so they come from the data alone.
  const double own_share =
      request.data ? request.own_text.value_or(needs_text ? kDefaultOwnCalibration : 0) : 1;
  own_windows_ = static_cast<int64_t>(static_cast<double>(windows) * own_share);
  if (request.data) take_data(*request.data, windows - own_windows_);
}

void CalibrationText::take_examples(int64_t tokens) {
  constexpr int64_t kShortestText = 3;  // With its marks.
  const std::vector<Example> examples =
      request_.data ? sample_examples(*request_.data, {request_.text_column},
                                      tokens / kShortestText, request_.seed, job_)
                    : std::vector<Example>();
  set_encoder_windows({runtime::Encoder(model_, {job_.make_backend()}), 0}, examples, tokens,
                      request_.data ? request_.own_text.value_or(0) : 1, request_.seed, options_);
  options_.tokens_at_once = length_;
}

// Whole records in a random order, or windows that are spread evenly over a plain text.
void CalibrationText::take_data(const std::string& path, int64_t windows) {
  const int64_t longest = std::min(kLongRecord, model_.spec().max_positions);
  const Dataset data = read_dataset(path, encoding_for(model_, request_.chat),
                                    {.length = length_,
                                     .scratch_folder = options_.scratch_folder,
                                     .longest_record = longest,
                                     .shortest_text = 2,
                                     .reading = {request_.text_column}},
                                    job_);
  if (data.summary().records > 0) {
    options_.windows = calibration_windows(data, windows * length_, longest, request_.seed);
    options_.tokens_at_once = length_;
    return;
  }
  for (const auto& [first, length] : window_places(data.summary().tokens, windows, length_))
    options_.windows.push_back(data.read({first, length}).ids);
}

CalibrationJob CalibrationText::planned() const {
  CalibrationSize size = calibration_size(options_);
  const int64_t tokens = size.windows * size.length + own_windows_ * length_;
  if (own_windows_ > 0) size.length = std::max(size.length, length_);
  size.windows = tokens == 0 ? 0 : ceil_div(tokens, size.length);
  size.keeps_statistics = request_.save_statistics || !request_.statistics.empty();
  size.measures_costs = measures_costs_;
  return {size, own_windows_ > 0};
}

QuantizeOptions CalibrationText::finish(const Mesh& mesh,
                                        const std::shared_ptr<Backend>& backend) && {
  options_.mesh = mesh;
  std::string source = options_.windows.empty() ? "" : request_.data.value_or("made-up text");
  if (own_windows_ > 0) {
    TextSampler sampler(model_, backend, runtime::split_model(model_.data(), mesh));
    const std::vector<int32_t> tokens = sampler.held_out_text(
        own_windows_, length_, request_.seed, *mesh.replicas, job_.progress("writing text"));
    std::ranges::move(cut_windows(tokens, own_windows_, length_),
                      std::back_inserter(options_.windows));
    source = source.empty()
                 ? "the model's own text"
                 : format("{} and, for {} of them, the model's own text", source, own_windows_);
  }
  if (!options_.windows.empty()) {
    job_.note(format("Calibrating on {} windows of up to {} tokens of {}.", options_.windows.size(),
                     std::ranges::max(options_.windows, {}, &std::vector<int32_t>::size).size(),
                     source));
  }
  return std::move(options_);
}

}  // namespace ingot::ptq
