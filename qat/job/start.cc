#include "qat/job/start.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

#include "ptq/job/budget.h"
#include "qat/job/imported_start.h"
#include "qat/job/request.h"

#include "runtime/model/health.h"
#include "runtime/model/identity.h"
#include "runtime/model/origin.h"

namespace ingot::qat {
namespace {

// Their added tokens may differ: an older file lacks those that only tokenizer_config.json lists.
bool have_same_vocabulary(const runtime::ModelInfo& first, const runtime::ModelInfo& second) {
  if (first.tokenizer_json == second.tokenizer_json) return true;
  return !first.tokenizer_json.empty() && !second.tokenizer_json.empty() &&
         runtime::parse_tokenizer_json(first.tokenizer_json).vocabulary ==
             runtime::parse_tokenizer_json(second.tokenizer_json).vocabulary;
}

// The cosine between a sample of one parameter's rows and the same rows of another; 1 if either is
// zero.
double cosine_between(const Weight& first, const Weight& second) {
  constexpr int64_t kSampledRows = 512;
  std::vector<float> ours(second.columns());
  std::vector<float> theirs(second.columns());
  double product = 0;
  double our_squares = 0;
  double their_squares = 0;
  for (int64_t row = 0; row < second.rows(); row += ceil_div(second.rows(), kSampledRows)) {
    first.read_rows(row, 1, ours.data());
    second.read_rows(row, 1, theirs.data());
    product = std::inner_product(ours.begin(), ours.end(), theirs.begin(), product);
    our_squares = std::inner_product(ours.begin(), ours.end(), ours.begin(), our_squares);
    their_squares = std::inner_product(theirs.begin(), theirs.end(), theirs.begin(), their_squares);
  }
  second.dense()->release_pages();
  return our_squares > 0 && their_squares > 0 ? product / std::sqrt(our_squares * their_squares)
                                              : 1;
}

// A file of format version 1 does not name its base, and may have been trained far from it.
// Unrelated weights have a cosine near 0, where rounding and fine-tuning leave it near 1.
bool resembles(const runtime::ModelData& start, const runtime::ModelData& original) {
  constexpr double kLeastCosine = 0.5;
  return std::ranges::all_of(original.parameters, [&](const auto& named) {
    const auto& [name, weight] = named;
    // Biases often start at zero, and smoothing scales a matrix's columns.
    if (name.ends_with(".bias") ||
        start.parameters.contains(name.substr(0, name.rfind('.')) + ".input_scales"))
      return true;
    return start.parameters.contains(name) &&
           cosine_between(start.parameters.at(name), weight) >= kLeastCosine;
  });
}

bool has_base(const runtime::ModelData& start, const runtime::Model& original) {
  const Json origin = runtime::origin_of(start.info);
  return origin.contains("base") ? origin["base"] == runtime::identity_text(original.identity())
                                 : resembles(start, original.data());
}

}  // namespace

bool have_same_spec(const runtime::ModelSpec& quantized, runtime::ModelSpec original) {
  original.tied_head = quantized.tied_head;
  if (original.encoder && quantized.encoder) {
    const runtime::EncoderSpec& theirs = *quantized.encoder;
    runtime::EncoderSpec& ours = *original.encoder;
    std::tie(ours.task, ours.pooling, ours.dense, ours.finish, ours.kept_width, ours.labels,
             ours.default_prompt) =
        std::tie(theirs.task, theirs.pooling, theirs.dense, theirs.finish, theirs.kept_width,
                 theirs.labels, theirs.default_prompt);
  }
  return original == quantized;
}

runtime::ModelData read_start(const std::string& path, const runtime::Model& original,
                              const ptq::Job& job) {
  runtime::ModelData start = read_start_file(path, job);
  require(start.is_quantized(), "--start {} is not a quantized model", path);
  const bool has_same_description =
      start.info.recipe.empty() ? adopt_description(original.data(), start)
                                : have_same_spec(start.info.spec, original.spec()) &&
                                      have_same_vocabulary(start.info, original.data().info);
  require(has_same_description && has_base(start, original),
          "--start {} was made from another model", path);
  if (!runtime::origin_of(start.info).contains("base"))
    job.note(format(
        "{} does not record its base. Its weights resemble this model's, as a close relative's "
        "would too.",
        path));
  with_subject(path, [&] {
    runtime::check_values(start);
    runtime::check_cache_range(start, start.info.kv_types);
  });
  return start;
}

runtime::ModelData StartMaker::by_method() {
  return run_.recipe().method() == "rtn" ? rounded() : quantized(run_.recipe());
}

runtime::ModelData StartMaker::before_blocks() {
  return quantized(run_.recipe(), /*only_tables=*/true);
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

runtime::ModelData StartMaker::rounded_weights() const {
  return ptq::quantize_model(original_.data(), ptq::weights_alone(plan()), backend_,
                             {.memory_budget = options_.memory_budget});
}

runtime::ModelData StartMaker::quantized(const ptq::Recipe& recipe, bool only_tables) {
  const ptq::Plan plan = ptq::plan_of(recipe, original_.spec());
  if (!plan.needs_calibration())
    return ptq::quantize_model(original_.data(), plan, backend_,
                               {.memory_budget = options_.memory_budget});
  ptq::measure_layers(original_.data(), plan, std::nullopt, backend_, job_, calibration());
  ptq::QuantizeOptions options = calibration();
  options.only_tables = only_tables;
  options_.curvature = nullptr;  // Training has no use for it.
  options.progress = job_.progress(plan.recipe.method());
  return ptq::quantize_model(original_.data(), plan, backend_, options);
}

ptq::Mix StartMaker::best_mix(const ptq::MixSearch& search) {
  return ptq::measure_layers(original_.data(), plan(), search, backend_, job_, calibration())
      .value();
}

ptq::QuantizeOptions& StartMaker::calibration() {
  if (options_.windows.empty()) fill_text_(options_);
  return options_;
}

}  // namespace ingot::qat
