#pragma once

// An encoder's losses: for staying near its float model, and for each Goal of a task.

#include <cstdint>
#include <optional>
#include <span>

#include "ptq/encoder_task.h"
#include "qat/micro_batch.h"

namespace ingot::qat {

// Examples that the loss does not couple fill a micro-batch until it has this many tokens.
inline constexpr int64_t kEncoderPassTokens = 1024;

class EncoderLoss {
 public:
  // It learns the task's goal, or with a teacher distils that.
  explicit EncoderLoss(ptq::EncoderTask task,
                       std::optional<runtime::Encoder> teacher = std::nullopt);

  // Whether the examples of a batch must all be in one micro-batch.
  bool couples_examples() const { return !teacher_ && task_.couples_examples(); }
  // This object outlives the result.
  MicroBatches on(std::span<const ptq::Example* const> examples) const;

 private:
  Variable distilling(Tape& tape, const ptq::TapedModel::Encoded& own,
                      const runtime::TextBatch& texts) const;
  Variable learning(Tape& tape, const Variable& logits, const ptq::ExampleBatch& batch,
                    int64_t examples) const;
  // Without the columns that an embedding is cut short of.
  Variable kept(Tape& tape, const Variable& logits) const;

  ptq::EncoderTask task_;
  std::optional<runtime::Encoder> teacher_;
};

}  // namespace ingot::qat
