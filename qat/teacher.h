#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "ptq/text_sampler.h"
#include "qat/batch.h"

namespace ingot::qat {

// The float model, as a source of text and of the distributions to imitate.
class Teacher : public ptq::TextSampler {
 public:
  struct Options {
    // On the CPU, what it writes never varies with the threads or the other sequences. With this,
    // nor does what it predicts.
    bool predicts_in_fixed_order = false;
    std::vector<int32_t> chat_opening;  // As TextSampler takes it.
  };

  Teacher(runtime::Model model, std::shared_ptr<Backend> backend)
      : Teacher(std::move(model), std::move(backend), Options()) {}
  Teacher(runtime::Model model, std::shared_ptr<Backend> backend, const Options& options);

  // Fills in the batch's teacher_states, for a batch that will be predicted more than once.
  void read(RaggedBatch& batch);
  // `logits` is [scored rows, vocabulary].
  void predict(const RaggedBatch& batch, Tensor& logits);

 private:
  // Of the scored rows. They last until the next call.
  Tensor states_of(const RaggedBatch& batch);

  runtime::Transformer predictor_;
};

}  // namespace ingot::qat
