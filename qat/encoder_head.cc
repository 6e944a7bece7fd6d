#include "qat/encoder_head.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/io/limits.h"
#include "core/random.h"

namespace ingot::qat {
namespace {

using runtime::Finish;
using runtime::Pooling;
using runtime::Task;
using Targets = ptq::ExampleLayout::Targets;

// transformers' initializer_range, in every family.
constexpr double kDeviation = 0.02;
// More are a column of ids or of texts, taken for labels.
constexpr int64_t kMostLabels = 20'000;

// With this share of its labels known, data has stray ones, and not other classes.
constexpr double kShareOfNearFit = 0.9;

double share_known(const runtime::EncoderSpec& spec, const ptq::ExampleSet& set) {
  const ptq::LabelFinder finder(spec.labels);
  double known = 0;
  double all = 0;
  for (const ptq::Example& example : set.examples) {
    for (const std::string& label : example.targets) {
      if (set.layout.targets == Targets::kTags && label == "O") continue;  // Every tagger has it.
      known += finder.find(label) ? 1 : 0;
      ++all;
    }
  }
  return known / std::max(all, 1.0);
}

}  // namespace

std::string why_head_must_go(const runtime::Encoder& model, const ptq::ExampleSet& set,
                             bool is_bare) {
  const Targets targets = set.layout.targets;
  const runtime::EncoderSpec& spec = model.spec();
  if (targets == Targets::kNone) return "";
  if (spec.task != Task::kEmbed) {
    // A cell such as "a,b" is a list that lacks its brackets, where several labels may hold.
    const bool may_hold_lists =
        spec.finish == Finish::kSigmoid && spec.labels.size() > 1 && targets == Targets::kLabel;
    const double known = share_known(spec, set);
    if (targets == Targets::kScore || known >= kShareOfNearFit || (may_hold_lists && known > 0))
      return "";
  } else if (is_bare && targets != Targets::kScore) {
    return "it has none";
  }
  try {
    const ptq::EncoderTask fitting(model, 0, set);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

bool is_of_encoder_head(std::string_view name) { return name.starts_with("head."); }

runtime::ModelData with_head_of(const runtime::ModelData& donor, runtime::ModelData model) {
  model.info.spec.encoder = donor.info.spec.encoder;
  std::erase_if(model.parameters,
                [](const auto& named) { return is_of_encoder_head(named.first); });
  for (const auto& [name, weight] : donor.parameters) {
    if (is_of_encoder_head(name)) model.parameters[name] = weight;
  }
  return model;
}

runtime::ModelData with_new_head(runtime::ModelData model, const ptq::ExampleSet& set,
                                 uint64_t seed) {
  runtime::EncoderSpec& spec = model.info.spec.encoder.value();
  const Targets targets = set.layout.targets;
  const Task task = targets == Targets::kTags ? Task::kTag : Task::kClassify;
  const bool keeps_pooler = spec.task == task;
  std::erase_if(model.parameters, [&](const auto& named) {
    return keeps_pooler ? named.first.starts_with(runtime::kClassifierName)
                        : is_of_encoder_head(named.first);
  });
  if (keeps_pooler) {
    spec.dense.pop_back();
  } else if (task == Task::kTag) {
    spec.dense.clear();
    spec.pooling = Pooling::kNone;
    spec.default_prompt.clear();
  } else {
    // BERT's own. The first token of a decoder has seen nothing of the text.
    spec.dense = {{model.info.spec.width, runtime::DenseSpec::Activation::kTanh}};
    spec.pooling = spec.sees_ahead ? Pooling::kFirst : Pooling::kLast;
  }
  spec.task = task;
  spec.kept_width = 0;
  spec.labels =
      targets == Targets::kScore ? std::vector{set.layout.target_field} : ptq::labels_in(set);
  spec.finish = targets == Targets::kScore    ? Finish::kNone
                : targets == Targets::kLabels ? Finish::kSigmoid
                                              : Finish::kSoftmax;
  require(spec.labels.size() >= (spec.finish == Finish::kSoftmax ? 2 : 1),
          "'{}' needs at least two different labels", set.layout.target_field);
  limits::check(spec.labels.size(), kMostLabels, "different labels");
  spec.dense.push_back({std::ssize(spec.labels)});

  Random random(seed, /*stream=*/2);
  for (const runtime::LayerSpec& layer : runtime::layers_of(model.info.spec)) {
    if (model.parameters.contains(layer.weight_name)) continue;
    Tensor weight = Tensor::empty(DType::kF32, layer.shape);
    for (float& value : weight.values()) value = static_cast<float>(kDeviation * random.normal());
    model.parameters[layer.weight_name] = weight;
    model.parameters[layer.name + ".bias"] = Tensor::zeros(DType::kF32, {layer.shape[0]});
  }
  return model;
}

}  // namespace ingot::qat
