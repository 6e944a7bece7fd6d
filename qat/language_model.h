#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/autograd/modules.h"
#include "qat/batch.h"
#include "runtime/model/model_data.h"
#include "runtime/text/tokenizer.h"

namespace ingot::qat {

// Fails, and names the part, if LanguageModel lacks one that this spec has.
void check_trainable(const runtime::ModelSpec& spec);

// The transformer in trainable form. It makes the same kernel calls as runtime::Transformer.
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

  // Keeps only each block's input for the backward pass, which runs the block again. The model must
  // then stay where it is until that pass has run.
  void recompute_blocks(bool recomputes) { recomputes_ = recomputes; }

  void visit(ModuleVisitor& visitor) override;
  const runtime::ModelInfo& info() const { return info_; }
  // Records the scheme, and rounds keys and values from now on as its cache will.
  void adopt(const Scheme& scheme);
  // The same for a quantized model to start from, which it keeps.
  void adopt(const runtime::ModelData& start);
  // The template and the stop tokens that it is trained with, which the converted model then has.
  void adopt(const runtime::ChatSettings& chat);
  const std::optional<runtime::ModelData>& start() const { return start_; }

 private:
  struct Block {
    Norm attention_norm, query_norm, key_norm, mlp_norm;
    std::unique_ptr<Linear> query, key, value, attention_output, gate, up, down;
  };

  Variable run_block(Tape& tape, Block& block, const Variable& input, const Tensor& rotations,
                     const std::vector<int64_t>& lengths) const;
  // The residual stream after the last block: [tokens, width].
  Variable states_of(Tape& tape, std::span<const int32_t> tokens,
                     const std::vector<int64_t>& lengths);

  runtime::ModelInfo info_;
  std::optional<runtime::ModelData> start_;
  std::unique_ptr<Embedding> embedding_;
  Variable positions_;
  std::vector<Block> blocks_;
  Norm final_norm_;
  std::unique_ptr<Linear> head_;
  bool recomputes_ = false;
};

}  // namespace ingot::qat
