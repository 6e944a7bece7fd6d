#include "ptq/encoder_task.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "core/autograd/training_backend.h"
#include "core/error.h"
#include "core/names.h"

namespace ingot::ptq {
namespace {

using runtime::Finish;
using runtime::Task;
using Targets = ExampleLayout::Targets;

std::optional<double> value_of(const std::string& target) {
  if (target == "true" || target == "false") return target == "true" ? 1 : 0;
  return number_in(target);
}

std::string listed(std::span<const std::string> labels) {
  std::string text;
  for (const std::string& label : labels) text += (text.empty() ? "" : ", ") + label;
  return format("{:.300}", text);
}

// The least and the largest target, and whether all are 0 or 1.
struct ValueRange {
  explicit ValueRange(const ExampleSet& set) {
    require(set.layout.targets == Targets::kLabel || set.layout.targets == Targets::kScore,
            "this model takes one number for each example, and '{}' is a list",
            set.layout.target_field);
    for (const Example& example : set.examples) {
      const std::optional<double> value = value_of(example.targets.front());
      if (!value) {
        fail(
            ErrorCode::kInvalidArgument,
            "this model has no labels to choose among, and '{}' is '{:.60}', which is not a number",
            set.layout.target_field, example.targets.front());
      }
      least = std::min(least, *value);
      most = std::max(most, *value);
      is_binary = is_binary && (*value == 0 || *value == 1);
    }
  }

  double least = INFINITY;
  double most = -INFINITY;
  bool is_binary = true;
};

Goal goal_of_embedder(const ExampleSet& set) {
  const ExampleLayout& layout = set.layout;
  if (layout.targets == Targets::kNone) return layout.texts() > 1 ? Goal::kRetrieval : Goal::kNone;
  require(layout.texts() == 2, "this model makes embeddings, so it has no '{}' to give a text",
          layout.target_field);
  // Among more classes, as of entailment, a higher number need not mean more alike.
  require(ValueRange(set).is_binary || layout.targets == Targets::kScore,
          "this model makes embeddings, so a pair's '{}' must be 0 or 1; name it 'score' if it "
          "grades their similarity",
          layout.target_field);
  return Goal::kSimilarity;
}

}  // namespace

LabelFinder::LabelFinder(const std::vector<std::string>& labels)
    : countable_(static_cast<double>(labels.size())) {
  for (int32_t i = 0; i < std::ssize(labels); ++i) {
    by_name_.try_emplace(lower_case(labels[i]), i);
    if (number_in(labels[i])) countable_ = 0;
  }
}

std::optional<int32_t> LabelFinder::find(const std::string& label) const {
  if (const auto named = by_name_.find(lower_case(label)); named != by_name_.end())
    return named->second;
  const double index = number_in(label).value_or(-1);
  if (index < 0 || index >= countable_ || index != std::floor(index)) return std::nullopt;
  return static_cast<int32_t>(index);
}

std::vector<std::string> labels_in(const ExampleSet& set) {
  std::map<std::pair<double, std::string>, std::string> sorted;
  for (const Example& example : set.examples) {
    for (const std::string& label : example.targets)
      sorted.try_emplace({number_in(label).value_or(INFINITY), lower_case(label)}, label);
  }
  std::vector<std::string> labels;
  labels.reserve(sorted.size());
  for (const auto& [key, label] : sorted) labels.push_back(label);
  return labels;
}

EncoderTask::EncoderTask(runtime::Encoder encoder, int64_t max_tokens)
    : encoder_(std::move(encoder)),
      reading_{.max_tokens = max_tokens},
      of_queries_(reading_),
      of_documents_(reading_) {
  // A batch pools all its texts from one token on, so they cannot have prompts that it leaves out.
  const runtime::EncoderSpec& spec = encoder_.spec();
  if (spec.task != Task::kEmbed || !spec.pools_prompt) return;
  // As in sentence-transformers' encode_query() and encode_document(). The last that it has wins.
  if (spec.prompts.contains("query")) of_queries_.prompt_name = "query";
  for (const char* name : {"corpus", "passage", "document"}) {
    if (spec.prompts.contains(name)) of_documents_.prompt_name = name;
  }
}

EncoderTask::EncoderTask(runtime::Encoder encoder, int64_t max_tokens, const ExampleSet& set)
    : EncoderTask(std::move(encoder), max_tokens) {
  goal_ = choose_goal(set);
}

Goal EncoderTask::choose_goal(const ExampleSet& set) {
  const runtime::EncoderSpec& spec = encoder_.spec();
  const ExampleLayout& layout = set.layout;
  if (spec.task == Task::kEmbed) return goal_of_embedder(set);
  const bool has_one_logit = spec.task == Task::kClassify && spec.labels.size() == 1;
  if (layout.targets == Targets::kNone)
    return has_one_logit && layout.texts() == 3 ? Goal::kChance : Goal::kNone;
  require((spec.task == Task::kTag) == (layout.targets == Targets::kTags),
          "this model labels {}, and the data labels {}",
          spec.task == Task::kTag ? "tokens" : "whole texts",
          spec.task == Task::kTag ? "whole texts" : "words");
  if (has_one_logit && layout.targets != Targets::kLabels &&
      !(layout.targets == Targets::kLabel && labels_in(set) == spec.labels))
    return goal_of_one_logit(set);
  require(layout.targets != Targets::kScore, "this model has {} labels, and '{}' holds scores",
          spec.labels.size(), layout.target_field);
  require(spec.finish != Finish::kNone, "this model gives numbers, and '{}' holds labels",
          layout.target_field);
  require(layout.targets != Targets::kLabels || spec.finish == Finish::kSigmoid,
          "this model gives a text one label, and '{}' holds lists", layout.target_field);
  match_labels(set);
  return spec.task == Task::kTag           ? Goal::kTags
         : spec.finish == Finish::kSigmoid ? Goal::kLabelSet
                                           : Goal::kClass;
}

// A reranker without a sigmoid has still learned logits, as 0 and 1 ask for.
Goal EncoderTask::goal_of_one_logit(const ExampleSet& set) const {
  const ValueRange range(set);
  if (encoder_.spec().finish != Finish::kSigmoid)
    return range.is_binary ? Goal::kChance : Goal::kValue;
  require(range.least >= 0 && range.most <= 1,
          "this model's scores are from 0 to 1, and '{}' is from {} to {}; scale it",
          set.layout.target_field, range.least, range.most);
  return Goal::kChance;
}

void EncoderTask::match_labels(const ExampleSet& set) {
  const std::vector<std::string>& own = encoder_.spec().labels;
  const LabelFinder finder(own);
  for (const Example& example : set.examples) {
    for (const std::string& label : example.targets) {
      if (label_indices_.contains(label)) continue;
      const std::optional<int32_t> index = finder.find(label);
      if (!index) {
        fail(ErrorCode::kInvalidArgument,
             "the model has no label '{:.60}'; it has {} (at '{:.40}')", label, listed(own),
             example.texts.front());
      }
      label_indices_[label] = *index;
    }
  }
  for (int32_t i = 0; i < std::ssize(own); ++i)
    continuations_.push_back(
        own[i].starts_with("B-") ? finder.find("I" + own[i].substr(1)).value_or(i) : i);
}

// Every token of a word learns its tag, since a text's spans may part it, as at a hyphen.
void EncoderTask::add_tagged(const Example& example, ExampleBatch& batch) const {
  std::vector<runtime::ByteRange>& places = batch.places.emplace_back();
  const runtime::FramedText text = encoder_.read_placed(example.texts.front(), places, reading_);
  batch.texts.add(text);
  batch.cut_texts += text.cut_tokens > 0 ? 1 : 0;
  const size_t first = batch.classes.size() + encoder_.opening_size();
  batch.classes.resize(batch.texts.tokens.size(), kIgnoredTarget);
  const std::vector<size_t>& starts = example.word_starts;
  for (int64_t token = 0, previous = -1; token < std::ssize(places); ++token) {
    // A token may begin with the space before its word, or be only that space.
    const size_t byte =
        places[token].begin + (example.texts.front()[places[token].begin] == ' ' ? 1 : 0);
    const int64_t word = std::ranges::upper_bound(starts, byte) - starts.begin() - 1;
    const int32_t label = label_indices_.at(example.targets[word]);
    batch.classes[first + token] =
        std::exchange(previous, word) == word ? continuations_[label] : label;
  }
}

void EncoderTask::add(const Example& example, ExampleBatch& batch) const {
  batch.texts.skipped = encoder_.skipped_tokens(reading_);
  if (goal_ == Goal::kTags) return add_tagged(example, batch);
  const std::vector<std::string>& texts = example.texts;
  const bool reads_pairs = encoder_.spec().task == Task::kClassify && texts.size() > 1;
  const bool has_roles = texts.size() > 1 && example.targets.empty();
  for (size_t i = reads_pairs ? 1 : 0; i < texts.size(); ++i) {
    const runtime::ReadingOptions& alone = !has_roles ? reading_
                                           : i == 0   ? of_queries_
                                                      : of_documents_;
    const runtime::FramedText text = reads_pairs ? encoder_.read_pair(texts[0], texts[i], reading_)
                                                 : encoder_.read(texts[i], alone);
    batch.texts.add(text);
    batch.cut_texts += text.cut_tokens > 0 ? 1 : 0;
  }
  if (goal_ == Goal::kNone || goal_ == Goal::kRetrieval) return;
  if (goal_ == Goal::kClass)
    return batch.classes.push_back(label_indices_.at(example.targets.front()));
  if (goal_ == Goal::kLabelSet) {
    const size_t first = batch.values.size();
    batch.values.resize(first + encoder_.spec().labels.size());
    for (const std::string& label : example.targets)
      batch.values[first + label_indices_.at(label)] = 1;
  } else if (texts.size() == 3) {
    batch.values.insert(batch.values.end(), {1, 0});
  } else {
    batch.values.push_back(static_cast<float>(value_of(example.targets.front()).value_or(0)));
  }
}

}  // namespace ingot::ptq
