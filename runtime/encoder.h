#pragma once

// Runs an encoder: embeddings, labels of texts or of their spans, and the scores of a reranker.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/progress.h"
#include "runtime/model.h"
#include "runtime/pooling.h"
#include "runtime/spans.h"
#include "runtime/text/framer.h"

namespace ingot::runtime {

struct EncoderOptions {
  std::shared_ptr<Backend> backend;  // By default the CPU's, with a thread for each core.
  // Texts go through the weights together, up to this many tokens. A longer one goes alone.
  int64_t chunk = 256;
};

// Of one call.
struct ReadingOptions {
  int64_t max_tokens = 0;  // Where texts are cut, with their marks. 0 takes the model's own limit.
  // Not for tag(): what goes before each text or query, by its name in the model or spelled out.
  // With neither, it is the model's default prompt, if it has one.
  std::optional<std::string> prompt_name;
  std::optional<std::string> prompt;
  // Whether "[SEP]" and the like in a text become special tokens. Leave it off for users' text.
  bool parses_special = false;
  Progress progress;  // In texts. To cancel, throw.
};

// Each has an entry for each text.
struct Scores {
  Tensor values;                    // f32 [texts, Encoder::width()]
  std::vector<int64_t> cut_tokens;  // How many of its tokens went unread.
};
struct Tags {
  std::vector<std::vector<Span>> spans;
  std::vector<int64_t> cut_tokens;
};

// Fails unless the model is an encoder with a tokenizer.
const EncoderSpec& runnable_encoder_of(const Model& model);

// Immutable: any number of threads may call one. Nothing is padded, and a text's result has the
// same bits whatever other texts come with it, on any threads and instruction set.
//
// A call that does not fit the model's task fails, and names the one that does.
class Encoder {
 public:
  using Texts = std::span<const std::string_view>;

  explicit Encoder(Model model, const EncoderOptions& options = {});

  const Model& model() const { return model_; }
  const EncoderSpec& spec() const { return *spec_; }
  // The values of an embedding, or the number of labels.
  int64_t width() const;

  Scores embed(Texts texts, const ReadingOptions& options = {}) const;
  // The score of each label. `seconds` is empty, or pairs each text with another.
  Scores classify(Texts texts, Texts seconds = {}, const ReadingOptions& options = {}) const;
  // One score for each document. The higher, the better it fits the query.
  Scores rerank(std::string_view query, Texts documents, const ReadingOptions& options = {}) const;
  Tags tag(Texts texts, const ReadingOptions& options = {}) const;

  // What the model reads for one text, after its prompt.
  FramedText read(std::string_view text, const ReadingOptions& options = {}) const;

  // The rest are the steps of those calls, for training and scoring.

  FramedText read_pair(std::string_view first, std::string_view second,
                       const ReadingOptions& options = {}) const;
  // For tag(). `places` gets the bytes of each token between the marks, which start at
  // opening_size().
  FramedText read_placed(std::string_view text, std::vector<ByteRange>& places,
                         const ReadingOptions& options = {}) const;
  int64_t opening_size() const { return framer_.opening_size(); }
  // TextBatch::skipped, for texts that are read with these options.
  int64_t skipped_tokens(const ReadingOptions& options = {}) const;
  // The head's outputs before their Finish, in the workspace: a row for each text, or in a tagger
  // for each token. Unless `states` is null, it gets each token's state after the last block.
  Tensor logits(const TextBatch& batch, Workspace& workspace, Tensor* states = nullptr) const;

 private:
  // Gets a text's index, and its rows of the head's finished outputs, which last for the call.
  using TakeRows = std::function<void(size_t text, const Tensor& rows)>;

  std::string_view prompt_of(const ReadingOptions& options) const;
  int64_t limit_of(const ReadingOptions& options) const;
  // Fails as those two do, so that no text is blamed for it.
  void check(const ReadingOptions& options) const;
  std::vector<int32_t> tokens_of(std::string_view prompt, std::string_view text,
                                 const ReadingOptions& options) const;
  // Fails unless the model has a row for each token and type.
  FramedText checked(FramedText text) const;
  // Reads all the texts before it runs any, so that a bad one costs no time.
  static std::vector<FramedText> read_all(size_t count,
                                          const std::function<FramedText(size_t)>& read_one);
  // Pooling passes over the first `skipped` tokens of each text.
  void run(std::span<const FramedText> texts, int64_t skipped, const Progress& progress,
           const TakeRows& take) const;
  Scores score(std::span<const FramedText> texts, int64_t skipped, const Progress& progress) const;

  Model model_;
  const EncoderSpec* spec_;  // The model's.
  std::shared_ptr<Backend> backend_;
  Transformer transformer_;
  Framer framer_;
  int64_t chunk_;
};

}  // namespace ingot::runtime
