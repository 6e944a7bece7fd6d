#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "core/progress.h"
#include "core/random.h"
#include "qat/batch.h"
#include "runtime/model.h"

namespace ingot::qat {

// The float model, as a source of text and of the distributions to imitate.
class Teacher {
 public:
  struct Options {
    // On the CPU, what it writes never varies with the threads or the other sequences. With this,
    // nor does what it predicts.
    bool predicts_in_fixed_order = false;
    // As in SessionOptions. It then only writes, and its batches have no teacher_states.
    std::shared_ptr<runtime::Shard> shard;
    // What a chat has before the user's first words. If there are any such tokens, every second
    // sequence that it writes starts with them, so that it makes up a question and then answers it.
    std::vector<int32_t> chat_opening;
  };

  Teacher(runtime::Model model, std::shared_ptr<Backend> backend)
      : Teacher(std::move(model), std::move(backend), Options()) {}
  Teacher(runtime::Model model, std::shared_ptr<Backend> backend, const Options& options);

  // Samples sequences at temperature 1, all in the same passes over the weights. Most start from a
  // random token, which spreads them over topics; every fourth from the model's start token.
  // Only those that are `wanted` are written, by default all.
  Batch write(int64_t sequences, int64_t length, Random random, const Progress& progress = {},
              const std::function<bool(int64_t sequence)>& wanted = {});

  // Fills in the batch's teacher_states, for a batch that will be predicted more than once.
  void read(RaggedBatch& batch);
  // `logits` is [scored rows, vocabulary].
  void predict(const RaggedBatch& batch, Tensor& logits);

 private:
  // Of the scored rows. They last until the next call.
  Tensor states_of(const RaggedBatch& batch);

  runtime::Model model_;
  std::shared_ptr<Backend> backend_;
  std::shared_ptr<runtime::Shard> shard_;
  std::vector<int32_t> chat_opening_;
  // Their weights are where the back end computes.
  runtime::Transformer writer_;
  runtime::Transformer predictor_;
  DType kv_type_;
  runtime::Workspace workspace_;
};

}  // namespace ingot::qat
