#include "tools/cli/qat_start.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "qat/data/batching.h"
#include "runtime/model/model_file.h"
#include "tools/cli/commands.h"
#include "tools/cli/progress_bar.h"

namespace ingot::cli {
namespace {

// Their added tokens may differ: an older file lacks those that only tokenizer_config.json lists.
bool have_same_vocabulary(const runtime::ModelInfo& first, const runtime::ModelInfo& second) {
  if (first.tokenizer_json == second.tokenizer_json) return true;
  return !first.tokenizer_json.empty() && !second.tokenizer_json.empty() &&
         runtime::parse_tokenizer_json(first.tokenizer_json).bpe.vocabulary ==
             runtime::parse_tokenizer_json(second.tokenizer_json).bpe.vocabulary;
}

}  // namespace

runtime::ModelData read_start(const std::string& path, const runtime::Model& original) {
  runtime::ModelData start = runtime::read_model_file(path, /*verify=*/true);
  require(start.is_quantized() && !start.info.recipe.empty(),
          "--start {} is not a model that `quantize` or `qat` wrote", path);
  runtime::ModelSpec spec = original.spec();
  spec.tied_head = start.info.spec.tied_head;  // A recipe may untie it.
  require(spec == start.info.spec && have_same_vocabulary(start.info, original.data().info),
          "--start {} was made from another model", path);
  return start;
}

runtime::ModelData StartMaker::by_method() {
  return run_.recipe().method() == "rtn" ? rounded() : quantized(run_.recipe());
}

runtime::ModelData StartMaker::rounded() {
  if (calibrated_rounding_) return *calibrated_rounding_;
  ptq::Recipe recipe = run_.recipe();
  recipe.set_method("rtn");
  recipe.clear_smoothing();
  runtime::ModelData result = quantized(recipe);
  if (ptq::plan_of(recipe, original_.spec()).needs_calibration()) calibrated_rounding_ = result;
  return result;
}

runtime::ModelData StartMaker::quantized(const ptq::Recipe& recipe) {
  const ptq::Plan plan = ptq::plan_of(recipe, original_.spec());
  if (!plan.needs_calibration()) return ptq::quantize_model(original_.data(), plan, backend_);
  if (windows_.empty()) windows_ = calibration_windows();
  const bool has_records = data_ && data_->summary().records > 0;
  ProgressBar bar(plan.recipe.method());
  return ptq::quantize_model(original_.data(), plan, backend_,
                             {.windows = windows_,
                              .progress = bar.callback(),
                              .mesh = mesh_,
                              .tokens_at_once = has_records ? kCalibrationWindowLength : 0});
}

ptq::Windows StartMaker::calibration_windows() {
  const int64_t length = std::min(kCalibrationWindowLength, original_.spec().max_positions);
  const int64_t total = run_.calibration_windows();
  const int64_t own = data_ ? std::llround(static_cast<double>(total) * run_.own_text()) : total;
  ptq::Windows windows;
  if (own > 0) {
    // Another seed than that of the held-out text.
    const std::vector<int32_t> text = qat::held_out_teacher_text(
        teacher_, {own, length, ~run_.seed(), mesh_.all}, ProgressBar("writing text").callback());
    windows = ptq::cut_windows(text, own, length);
  }
  if (!data_) return windows;
  std::ranges::move(
      qat::calibration_windows(*data_, (total - own) * length, kLongRecord, run_.seed()),
      std::back_inserter(windows));
  return windows;
}

}  // namespace ingot::cli
