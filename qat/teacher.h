#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "ptq/text_sampler.h"
#include "qat/batch.h"

namespace ingot::qat {

// Gives a float model's layer int8 weights and inputs. A whole model like that runs about twice as
// fast, and its KL of about 0.005 is mostly noise from the inputs, which teaches nothing wrong.
void round_to_eight_bits(runtime::ModelData& model, const std::string& layer, ThreadPool& threads);
runtime::Model in_eight_bits(runtime::ModelData model, ThreadPool& threads);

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

  const runtime::Model& model() const { return model_; }
  // The same, over in_eight_bits() of its model.
  Teacher quicker() const;

  // Fills in the batch's teacher_states, for a batch that will be predicted more than once.
  void read(RaggedBatch& batch);
  // The head's inputs for the scored rows, which last until the next call; and their logits.
  Tensor states_of(const RaggedBatch& batch);
  void logits_of(const Tensor& states, Tensor& logits) {
    predictor_.logits(*backend_, states, logits);
  }

 private:
  runtime::Transformer predictor_;
};

}  // namespace ingot::qat
