#include "qat/record_batches.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/autograd/training_backend.h"
#include "core/error.h"

namespace ingot::qat {

BatchSource packed_batches(const Dataset& data, const PackingOptions& options) {
  const ptq::Batcher first(data, options);
  return [=, &data, batcher = first](int64_t step) mutable {
    if (batcher.batches_done() > step) batcher = first;
    while (batcher.batches_done() < step) batcher.next();
    std::vector<ptq::Passage> passages;
    for (const Dataset::Piece& piece : batcher.next()) {
      auto [ids, is_answer] = data.read(piece);
      passages.push_back({std::move(ids), std::move(is_answer)});
    }
    return batch_of(passages);
  };
}

int64_t count_batches(const Dataset& data, const PackingOptions& options) {
  require(options.epochs > 0, "batches without a number of epochs never end");
  ptq::Batcher batcher(data, options);
  while (!batcher.has_ended()) batcher.next();
  return batcher.batches_done();
}

Batch batch_of(std::span<const ptq::Passage> passages) {
  Batch batch;
  for (const ptq::Passage& passage : passages)
    batch.length = std::max(batch.length, std::ssize(passage.tokens) - 1);
  for (const auto& [tokens, is_scored] : passages) {
    const size_t end = batch.inputs.size() + batch.length;
    batch.inputs.insert(batch.inputs.end(), tokens.begin(), tokens.end() - 1);
    for (size_t i = 1; i < tokens.size(); ++i)
      batch.targets.push_back(is_scored[i] ? tokens[i] : kIgnoredTarget);
    // Attention is causal, so the padding's id changes nothing.
    batch.inputs.resize(end, 0);
    batch.targets.resize(end, kIgnoredTarget);
  }
  return batch;
}

}  // namespace ingot::qat
