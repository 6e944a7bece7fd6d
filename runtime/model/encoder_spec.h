#pragma once

// What a model has beyond its blocks if it reads whole texts, and gives vectors or labels for them
// in place of the next token.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace ingot::runtime {

enum class Task : uint8_t {
  kGenerate,  // No encoder's.
  kEmbed,
  kClassify,  // Scores a text, or a pair, for each label. With one label it is a reranker.
  kTag,       // Scores each token for each label.
};

// How the states of a text's tokens become one row.
enum class Pooling : uint8_t {
  kNone,  // Each token keeps its own.
  kFirst,
  kLast,
  kMean,
  kMax,
  kRootMean,      // The sum, over the square root of the count.
  kWeightedMean,  // Token i counts i + 1 times.
};

// One layer of the head: norm(activation(linear(row))). It stays in float.
struct DenseSpec {
  enum class Activation : uint8_t { kNone, kTanh, kRelu, kGelu };

  int64_t width = 0;  // Of its output.
  Activation activation = Activation::kNone;
  bool bias = true;
  bool norm = false;

  bool operator==(const DenseSpec&) const = default;
};

// What each of the head's rows goes through last.
enum class Finish : uint8_t { kNone, kUnitLength, kSoftmax, kSigmoid };

struct EncoderSpec {
  // The blocks. The defaults are a decoder's, such as Qwen3-Embedding.
  bool sees_ahead = false;
  bool embedding_norm = false;
  // stream = norm(stream + mixer(stream)), and no norm follows the last block.
  bool post_norm = false;
  bool skips_first_norm = false;  // The first branch reads the stream as it is.
  bool norm_bias = true;          // Whether layer norms have theirs.
  int64_t token_types = 0;        // If not 0, a table of that many is added to the embeddings.
  int64_t first_position = 0;     // The row of the learned positions that a text starts at.
  int64_t bias_reach =
      0;  // If not 0, all blocks share a TextsToAttend::distance_bias with that reach.

  // The head.
  Task task = Task::kEmbed;
  Pooling pooling = Pooling::kMean;
  std::vector<DenseSpec> dense;  // For labels: perhaps a pooler, and then the classifier.
  Finish finish = Finish::kNone;
  int64_t kept_width = 0;  // If not 0, an embedding is cut to that many values, after all the rest.
  std::vector<std::string> labels;

  // How it reads.
  int64_t max_tokens = 0;  // Longer texts are cut. 0 takes ModelSpec::max_positions.
  bool lowercases = false;
  std::map<std::string, std::string> prompts;  // What may go before a text to embed, by name.
  std::string default_prompt;                  // One of those names, or empty.
  bool pools_prompt = true;

  bool operator==(const EncoderSpec&) const = default;
};

}  // namespace ingot::runtime
