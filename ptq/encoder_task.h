#pragma once

// What an encoder is to give for a file's examples, and how it reads them.

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ptq/data/examples.h"
#include "runtime/encoder.h"

namespace ingot::ptq {

struct ExampleSet {
  ExampleLayout layout;
  std::vector<Example> examples;
};

enum class Goal : uint8_t {
  kNone,        // The texts have no targets, so there is only a float model to stay near.
  kClass,       // One of the labels.
  kLabelSet,    // Any number of them.
  kChance,      // One logit, for a target from 0 to 1: a reranker's.
  kValue,       // One output that is the target itself.
  kTags,        // A label for each token.
  kSimilarity,  // Embeddings of a pair, whose cosine rises with its score.
  kRetrieval,   // Embeddings, of which an anchor's is nearest to its positive's.
};

// Some examples, as the model reads them. An embedder reads each text alone. Any other model reads
// a pair as one text, and an anchor with a negative as two pairs.
struct ExampleBatch {
  runtime::TextBatch texts;
  // For each row of the logits, kClass and kTags have the label's index, or kIgnoredTarget.
  std::vector<int32_t> classes;
  // kLabelSet, kChance and kValue have one for each logit, and kSimilarity one for each pair.
  std::vector<float> values;
  std::vector<std::vector<runtime::ByteRange>> places;  // kTags: as from Encoder::read_placed().
  int64_t cut_texts = 0;
};

// Immutable and thread-safe.
class EncoderTask {
 public:
  // Only reads the texts. `max_tokens` is as in ReadingOptions.
  EncoderTask(runtime::Encoder encoder, int64_t max_tokens);
  // The goal that fits both. Fails, with the cause, if the model cannot give these targets.
  EncoderTask(runtime::Encoder encoder, int64_t max_tokens, const ExampleSet& set);

  Goal goal() const { return goal_; }
  const runtime::Encoder& encoder() const { return encoder_; }
  // The model's label for each of the data's, by its spelling there.
  const std::map<std::string, int32_t>& label_indices() const { return label_indices_; }
  // Whether the loss compares a batch's examples with each other, so that one pass must hold all.
  bool couples_examples() const { return goal_ == Goal::kSimilarity || goal_ == Goal::kRetrieval; }

  // The example is one of the set's, if there is a goal.
  void add(const Example& example, ExampleBatch& batch) const;

 private:
  Goal choose_goal(const ExampleSet& set);
  Goal goal_of_one_logit(const ExampleSet& set) const;
  void match_labels(const ExampleSet& set);
  void add_tagged(const Example& example, ExampleBatch& batch) const;

  runtime::Encoder encoder_;
  runtime::ReadingOptions reading_;
  runtime::ReadingOptions of_queries_;  // These two are for pairs with no target, in an embedder.
  runtime::ReadingOptions of_documents_;
  std::map<std::string, int32_t> label_indices_;
  // For each of the model's labels, the one for a word's later tokens: I-X for B-X.
  std::vector<int32_t> continuations_;
  Goal goal_ = Goal::kNone;
};

// Finds a model's labels by name in any case, or else by number from 0, unless its own names are
// numbers too.
class LabelFinder {
 public:
  explicit LabelFinder(const std::vector<std::string>& labels);
  std::optional<int32_t> find(const std::string& label) const;

 private:
  std::map<std::string, int32_t> by_name_;
  double countable_;  // How many of them a number may stand for.
};

// The set's labels or tags, each once whatever its case: numbers by size, and then names in order.
std::vector<std::string> labels_in(const ExampleSet& set);

}  // namespace ingot::ptq
