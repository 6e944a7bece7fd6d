#pragma once

// Text that a float model writes, for calibrating, distilling and scoring where there is no data.

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "core/cluster/communicator.h"
#include "core/progress.h"
#include "core/random.h"
#include "runtime/model.h"

namespace ingot::ptq {

// With this many sequences in a pass, writing is bound by arithmetic and no longer by memory.
inline constexpr int64_t kSequencesPerWave = 32;

// Sequences of one length, one after another.
struct SampledText {
  std::vector<int32_t> tokens;
  std::vector<int32_t> next_tokens;  // The one after each of those.
  Tensor states;  // The head's input for each: [tokens, width]. None if the model is split.
};

class TextSampler {
 public:
  // `shard` is as in SessionOptions. `chat_opening` is what a chat has before the user's first
  // words. If there are any such tokens, every second sequence starts with them, so that the model
  // makes up a question and then answers it.
  TextSampler(runtime::Model model, std::shared_ptr<Backend> backend,
              const std::shared_ptr<runtime::Shard>& shard = nullptr,
              std::vector<int32_t> chat_opening = {});

  // Samples sequences at temperature 1, all in the same passes over the weights. Most start from a
  // random token, which spreads them over topics; every fourth from the model's start token, which
  // also leads the others if the tokenizer opens every text with it. Only
  // those that are `wanted` are written, by default all. On the CPU, a sequence never varies with
  // the threads or the other sequences.
  SampledText write(int64_t sequences, int64_t length, Random random, const Progress& progress = {},
                    const std::function<bool(int64_t sequence)>& wanted = {});

  // That many sequences, which no step of training with this seed has. The ranks share the work,
  // and each gets all of them. A later `first_wave` gives the sequences that follow.
  std::vector<int32_t> held_out_text(int64_t sequences, int64_t length, uint64_t seed,
                                     Communicator& ranks, const Progress& progress = {},
                                     int64_t first_wave = 0);

 protected:
  // Empty caches, each with the continuation that will fill it.
  struct Sequences {
    std::vector<runtime::KvCache> caches;
    std::vector<runtime::Continuation> continuations;
  };
  Sequences open_sequences(const std::vector<int64_t>& lengths) const;

  runtime::Model model_;
  std::shared_ptr<Backend> backend_;
  runtime::Transformer transformer_;  // Its weights are where the back end computes.
  runtime::Workspace workspace_;
  std::vector<int32_t> chat_opening_;

 private:
  bool is_split_;
  DType kv_type_;
};

}  // namespace ingot::ptq
