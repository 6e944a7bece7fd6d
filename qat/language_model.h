#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/autograd/modules.h"
#include "ptq/taped_model.h"
#include "qat/batch.h"
#include "runtime/model/model_data.h"
#include "runtime/text/tokenizer.h"

namespace ingot::qat {

// A model in trainable form.
class LanguageModel final : public Module {
 public:
  enum class Matrices : uint8_t {
    kCopied,
    kFrozen,  // Those of linear layers and the embedding stay where and as they are, for LoRA.
  };

  // Takes an f32 copy of a float model's parameters.
  explicit LanguageModel(const runtime::ModelData& model, Matrices matrices = Matrices::kCopied);
  // From a Hugging Face folder.
  static LanguageModel load(const std::filesystem::path& folder,
                            Matrices matrices = Matrices::kCopied);

  // `tokens` holds whole sequences of `length`, one after another. Returns [tokens, vocabulary].
  Variable logits(Tape& tape, std::span<const int32_t> tokens, int64_t length);
  // Returns [scored rows, vocabulary]. The head skips every other row.
  Variable logits(Tape& tape, const RaggedBatch& batch);
  // Its two halves: the stream after the last block, and the logits of any rows of that.
  Variable stream(Tape& tape, const RaggedBatch& batch) {
    return layers_.stream(tape, info_, batch.inputs, batch.lengths, batch.scored_rows);
  }
  Variable head(Tape& tape, const Variable& stream) { return layers_.head(tape, info_, stream); }

  // An encoder has this in place of those.
  ptq::TapedModel::Encoded encode(Tape& tape, const runtime::TextBatch& texts) {
    return layers_.encode(tape, info_, texts);
  }

  // Keeps only each block's input for the backward pass, which runs the block again. The model must
  // then stay where it is until that pass has run.
  void recompute_blocks(bool recomputes) { layers_.recompute_blocks(recomputes); }

  void visit(ModuleVisitor& visitor) override { layers_.visit(visitor); }
  // As TapedModel::constants.
  std::map<std::string, Weight>& constants() { return layers_.constants(); }
  const runtime::ModelInfo& info() const { return info_; }
  // Records the scheme, rounds any layers' table to it, and from now on rounds keys and values as
  // its cache will.
  void adopt(const Scheme& scheme);
  // The same for a quantized model to start from, which it keeps.
  void adopt(const runtime::ModelData& start);
  // The template and the stop tokens that it is trained with, which the converted model then has.
  void adopt(const runtime::ChatSettings& chat);
  const std::optional<runtime::ModelData>& start() const { return start_; }

 private:
  runtime::ModelInfo info_;
  std::optional<runtime::ModelData> start_;
  ptq::TapedModel layers_;
};

}  // namespace ingot::qat
